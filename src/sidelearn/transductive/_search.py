"""T-ELM's search for the labelling of least objective, within the class balance.

It is the paper's genetic algorithm, one that also refines each labelling locally, or a trial of
all labellings.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.utils import check_random_state, gen_batches

from sidelearn._runtime import progress
from sidelearn._typing import Array, Seed
from sidelearn._validation.parameters import check_count, check_number, check_option
from sidelearn.transductive._objective import LabelObjective

_MAX_EXACT_BITS = 22  # the exact search tries up to 2**22 labellings
_EXACT_BATCH = 4096
_MIN_PROGRESS = 1e-6  # as a share of the objective


@dataclass(frozen=True, kw_only=True)
class LabelSearch:
    """A search with its settings, which are T-ELM's parameters of the same names."""

    solver: str
    population_size: int
    max_generations: int
    mutation_rate: float
    n_iter_no_change: int | None
    random_state: Seed
    verbose: int

    def check(self, n_unlabeled: int, n_classes: int) -> None:
        """Refuse bad settings, before anything costly is done."""
        check_option(self.solver, "solver", ("genetic", "plain_genetic", "exact"))
        check_count(self.population_size, "population_size", 2)
        check_count(self.max_generations, "max_generations")
        if self.n_iter_no_change is not None:
            check_count(self.n_iter_no_change, "n_iter_no_change")
        if check_number(self.mutation_rate, "mutation_rate", allow_zero=True) > 1:
            raise ValueError(f"mutation_rate must be between 0 and 1, not {self.mutation_rate}.")

        limit = int(_MAX_EXACT_BITS / np.log2(n_classes))
        if self.solver == "exact" and n_unlabeled > limit:
            raise ValueError(
                f"solver='exact' tries every labelling, so with {n_classes} classes it takes at "
                f"most {limit} unlabelled rows, not {n_unlabeled}. Use solver='genetic'."
            )

    def run(self, objective: LabelObjective, scores: Array) -> tuple[Array, Array]:
        """Return the best labelling found, and the least objective of each generation.

        ``scores`` is a first guess of the searched rows' class scores.
        """
        if self.solver == "exact" or not objective.n_rows:
            return _try_all(objective, self.verbose)
        if self.solver == "plain_genetic":
            return self._plain(objective)
        return self._refined(objective, scores)

    def _plain(self, objective: LabelObjective) -> tuple[Array, Array]:
        """Run the paper's search: random start, uniform crossover, and flips as mutations."""
        rng = check_random_state(self.random_state)
        n_rows = objective.n_rows
        n_classes = objective.n_classes
        shape = (self.population_size, n_rows)

        def restore_balance(labelings: Array) -> Array:
            for k in np.flatnonzero(~objective.balance.holds(labelings)):
                scores = rng.rand(n_rows, n_classes)
                scores[np.arange(n_rows), labelings[k]] += 2
                labelings[k] = objective.balance.assign(scores)
            return labelings

        def breed(population: Array) -> Array:
            mothers, fathers = _select_parents(population, self.population_size, rng)
            children = np.where(rng.rand(*shape) < 0.5, mothers, fathers)

            mutated = rng.rand(*shape) < self.mutation_rate
            children[mutated] += rng.randint(1, n_classes, mutated.sum())
            return restore_balance(children % n_classes)

        first = restore_balance(rng.randint(n_classes, size=shape))
        return self._evolve(objective, first, breed)

    def _refined(self, objective: LabelObjective, start: Array) -> tuple[Array, Array]:
        """Cross the parents' class scores in place of their labels, and refine each child.

        Mixing the labels of two good labellings gives a ragged, bad one. Mixing their decision
        functions gives a smooth one, from which flips and swaps reach a local optimum.
        """
        rng = check_random_state(self.random_state)
        size = self.population_size

        def label(scores: Array) -> Array:
            labelings = [objective.balance.assign(of_child) for of_child in scores]
            return objective.refine(np.array(labelings))

        def noise(strengths: Array) -> Array:
            smooth = _normalized(objective.random_decisions(size, rng))
            return strengths[:, None, None] * smooth

        def breed(population: Array) -> Array:
            share = rng.rand(size, 1, 1)
            decisions = _normalized(objective.decisions(population))
            mothers, fathers = _select_parents(decisions, size, rng)

            scores = share * mothers + (1 - share) * fathers
            scores += noise(2 * rng.rand(size) ** 2)

            mutated = rng.random_sample(scores.shape[:2]) < self.mutation_rate
            scores[mutated] = 3 * rng.standard_normal((mutated.sum(), objective.n_classes))
            return label(scores)

        # The first child is the start itself, and the others stray ever further from it.
        first = label(_normalized(start[None]) + noise(np.linspace(0, 2, size) ** 2))
        return self._evolve(objective, first, breed)

    def _evolve(
        self,
        objective: LabelObjective,
        first: Array,
        breed: Callable[[Array], Array],
    ) -> tuple[Array, Array]:
        """Keep the best labellings among parents and children, while the objective still falls."""
        patience = self.n_iter_no_change or self.max_generations
        generations = range(self.max_generations)

        population = first
        values = objective.values(first)
        history: list[float] = []
        for generation in progress(generations, self.max_generations, "Search", self.verbose):
            if generation:
                children = breed(population)
                population = np.concatenate([population, children])
                values = np.append(values, objective.values(children))

            kept = _best_distinct(population, values)[: self.population_size]
            population = population[kept]
            values = values[kept]
            history.append(values[0])

            if generation >= patience:
                earlier = history[generation - patience]
                if values[0] >= earlier * (1 - _MIN_PROGRESS):
                    break
        return population[0], np.array(history)


def _best_distinct(population: Array, values: Array) -> list[int]:
    """Return the positions of the distinct labellings, best first."""
    positions: dict[bytes, int] = {}
    for k in np.argsort(values, kind="stable").tolist():
        positions.setdefault(population[k].tobytes(), k)
    return list(positions.values())


def _select_parents(population: Array, size: int, rng: np.random.RandomState) -> Array:
    """Return mothers and fathers, by tournaments of two in a population sorted best first."""
    contestants = rng.randint(len(population), size=(2, 2, size))
    return population[contestants.min(axis=1)]


def _normalized(scores: Array) -> Array:
    """Scale each labelling's scores to a root mean square of 1."""
    mean_squares = (scores**2).mean(axis=(1, 2), keepdims=True)
    return scores / np.sqrt(np.maximum(mean_squares, 1e-300))


def _try_all(objective: LabelObjective, verbose: int) -> tuple[Array, Array]:
    """Try every balanced labelling, in batches. Labelling k is the digits of k."""
    n_classes = objective.n_classes
    places = n_classes ** np.arange(objective.n_rows)

    best = places
    least = np.inf
    batches = list(gen_batches(n_classes**objective.n_rows, _EXACT_BATCH))
    for batch in progress(batches, len(batches), "Search", verbose):
        numbers = np.arange(batch.start, batch.stop)
        labelings = numbers[:, None] // places % n_classes
        labelings = labelings[objective.balance.holds(labelings)]
        if not len(labelings):
            continue

        values = objective.values(labelings)
        if values.min() < least:
            best = labelings[values.argmin()]
            least = values.min()
    return best, np.array([least])
