"""Genetic searches for the labelling that minimises an objective."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sidelearn._runtime import progress
from sidelearn._typing import Array
from sidelearn.transductive._objective import LabelObjective


@dataclass
class GeneticSearch:
    """Both searches return the best labelling, and the best objective of each generation."""

    objective: LabelObjective
    population_size: int
    max_generations: int
    mutation_rate: float
    n_iter_no_change: int | None
    rng: np.random.RandomState
    verbose: int = 0

    def guided(self, start: Array) -> tuple[Array, Array]:
        """Cross decision values, and refine each child. ``start`` is a first guess of the scores.

        Mixing the bits of two good labellings gives a ragged, bad one. Mixing their decision
        functions gives a smooth one, from which flips and swaps reach a local optimum.
        """
        objective = self.objective
        size = self.population_size

        def develop(scores: Array, mutate: bool) -> Array:
            if mutate:
                mutated = self.rng.random_sample(scores.shape[:2]) < self.mutation_rate
                scores[mutated] = 3 * self.rng.standard_normal((mutated.sum(), scores.shape[2]))
            return objective.refine(np.array([objective.balance.assign(s) for s in scores]))

        def noise(strengths: Array) -> Array:
            return strengths[:, None, None] * _unit(objective.random_decisions(size, self.rng))

        def breed(population: Array) -> Array:
            decisions = _unit(objective.decisions(population))
            share = self.rng.rand(size, 1, 1)
            mothers, fathers = (decisions[self._select(len(population))] for _ in range(2))
            blend = share * mothers + (1 - share) * fathers
            return develop(blend + noise(2 * self.rng.rand(size) ** 2), mutate=True)

        founders = develop(_unit(start[None]) + noise(np.linspace(0, 2, size) ** 2), mutate=False)
        return self._evolve(founders, breed)

    def plain(self) -> tuple[Array, Array]:
        """Run the textbook search: random start, uniform crossover, and flips as mutations."""
        objective = self.objective
        shape = (self.population_size, self.objective.n_rows)

        def repair(labelings: Array) -> Array:
            for k in np.flatnonzero(~objective.balance.holds(labelings)):
                scores = self.rng.rand(objective.n_rows, objective.n_classes)
                scores[np.arange(objective.n_rows), labelings[k]] += 2
                labelings[k] = objective.balance.assign(scores)
            return labelings

        def breed(population: Array) -> Array:
            mothers, fathers = (population[self._select(len(population))] for _ in range(2))
            children = np.where(self.rng.rand(*shape) < 0.5, mothers, fathers)
            mutated = self.rng.rand(*shape) < self.mutation_rate
            children[mutated] += self.rng.randint(1, objective.n_classes, mutated.sum())
            return repair(children % objective.n_classes)

        return self._evolve(repair(self.rng.randint(objective.n_classes, size=shape)), breed)

    def _select(self, n_candidates: int) -> Array:
        """Hold tournaments of two in a population that is sorted best first."""
        return self.rng.randint(n_candidates, size=(2, self.population_size)).min(axis=0)

    def _evolve(self, children: Array, breed: Callable[[Array], Array]) -> tuple[Array, Array]:
        """Keep the best distinct labellings among parents and children, until they stall."""
        population = children[:0]
        values = np.empty(0)
        history = list[float]()
        patience = self.n_iter_no_change or self.max_generations
        for _ in progress(
            range(self.max_generations), self.max_generations, "Search", self.verbose
        ):
            children = breed(population) if history else children
            population = np.concatenate([population, children])
            values = np.append(values, self.objective.values(children))
            distinct: dict[bytes, int] = {}
            for k in np.argsort(values, kind="stable"):
                distinct.setdefault(population[k].tobytes(), k)
            kept = list(distinct.values())[: self.population_size]
            population = population[kept]
            values = values[kept]
            history.append(values[0])
            if len(history) > patience and values[0] >= history[-1 - patience] * (1 - 1e-6):
                break
        return population[0], np.array(history)


def _unit(scores: Array) -> Array:
    """Scale each labelling's scores to a root mean square of 1."""
    return scores / np.sqrt(np.maximum((scores**2).mean(axis=(1, 2), keepdims=True), 1e-300))
