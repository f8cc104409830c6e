"""T-ELM's search for the missing labels.

With a weight c_i on each row's squared error, features F and targets T of +1 and -1, the best
output weights are ``B = inv(R) Z'T``, where ``R'R = I + F' diag(c) F`` and
``Z = diag(c) F inv(R)``. That is the paper's B, from a system the size of the layer. Substituted,
it leaves

    J(T) = (sum_i c_i |T_i|^2 - |Z'T|^2) / 2,

a function of the missing labels alone. `LabelObjective` evaluates J. `search_labels` minimises it
within the class balance: by the paper's genetic algorithm, by one that also refines each labelling
locally, or by trying all labellings.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import diags
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.extmath import row_norms

from sidelearn._base.rows import Rows
from sidelearn._runtime import progress, row_blocks
from sidelearn._solvers.arrays import class_scores, signed_targets
from sidelearn._solvers.ridge import leave_out
from sidelearn._typing import Array
from sidelearn._validation.parameters import check_count, check_number, check_option
from sidelearn.transductive._balance import Balance
from sidelearn.transductive._priors import cholesky, lower_gram

_MAX_DENSE_ROWS = 3000  # up to here the couplings ZZ' of all unlabelled rows are kept
_UNCERTAIN_ROWS = 400  # beyond, only so many rows of the least margin are flipped and swapped


class LabelObjective:
    """Scores and improves labellings: integer arrays with a class for each unlabelled row.

    Parameters
    ----------
    F : ndarray
        The features of all rows.
    costs : ndarray
        Each row's weight c, positive.
    codes : ndarray
        Each row's class, or -1 where that is to be found.
    balance : Balance
        The class counts that a labelling must keep.
    """

    def __init__(self, F: Array, costs: Array, codes: Array, balance: Balance) -> None:
        self.balance = balance
        self.n_classes = len(balance.lower)
        known = codes >= 0
        free = np.flatnonzero(~known)
        self.n_rows = len(free)
        # Large costs need float64, or the I in R'R is lost. The last feature is the units' mean.
        if costs @ row_norms(F[:, :-1], squared=True) > 1e6:
            F = F.astype(np.float64, copy=False)
        roots = diags(np.sqrt(costs), format="csr", dtype=F.dtype)
        self._factor = cholesky(lower_gram(roots, F), 1.0)  # R'
        self._Z = np.empty((self.n_rows, F.shape[1]), F.dtype)
        for block in row_blocks(self.n_rows, 8 * F.shape[1]):
            self._Z[block] = costs[free[block], None] * self._whiten(F[free[block]])
        self._labeled = np.sqrt(costs[known, None]) * self._whiten(F[known])
        self._labeled_costs = costs[known, None]
        self._costs = costs[free]
        self._self_coupling = np.einsum("ij,ij->i", self._Z, self._Z)
        self._targets = signed_targets(codes[known], self.n_classes)
        self._given = self._labeled.T @ (np.sqrt(self._labeled_costs) * self._targets)
        self._constant = costs.sum() * self._targets.shape[1]

    def _whiten(self, F: Array) -> Array:
        return solve_triangular(self._factor, F.T, lower=True, check_finite=False).T

    def _projections(self, labelings: Array) -> Array:
        """Return Z'T by labelling, target column and feature."""
        Z = self._Z
        targets = signed_targets(labelings.ravel(), self.n_classes).reshape(*labelings.shape, -1)
        stacked = targets.transpose(0, 2, 1).reshape(-1, self.n_rows).astype(Z.dtype) @ Z
        return stacked.reshape(len(labelings), -1, self._Z.shape[1]) + self._given.T

    def _outputs(self, projections: Array) -> Array:
        """Return the class scores, by labelling and row, of the weights ``inv(R) projections``."""
        Z = self._Z
        outputs = projections.reshape(-1, Z.shape[1]).astype(Z.dtype) @ Z.T / self._costs
        return class_scores(outputs.reshape(len(projections), -1, self.n_rows).transpose(0, 2, 1))

    def values(self, labelings: Array) -> Array:
        """Return J for each row of ``labelings``."""
        return (self._constant - (self._projections(labelings) ** 2).sum(axis=(1, 2))) / 2

    def decisions(self, labelings: Array) -> Array:
        """Return the unlabelled rows' class scores under the best weights for each labelling."""
        return self._outputs(self._projections(labelings))

    def first_decisions(self) -> Array:
        """Return the unlabelled rows' class scores when their own targets are all 0."""
        return self._outputs(self._given.T[None])[0]

    def random_decisions(self, count: int, rng: np.random.RandomState) -> Array:
        """Return the class scores of random functions that the model finds smooth."""
        outputs = self._outputs(rng.standard_normal((count, *self._given.T.shape)))
        return outputs - outputs.mean(axis=1, keepdims=True)

    def coef(self, labels: Array) -> Array:
        """Return the best weights, by feature and target column."""
        return solve_triangular(self._factor.T, self._projections(labels[None])[0].T)

    def held_out_outputs(self, labels: Array, groups: Array | None) -> Array:
        """Return the outputs that the labelled rows would have without their group's targets.

        At a large cost a residual is tiny, and so is the 1 - leverage that divides it. Both must
        come from the same factors, or their ratio is rounding error.
        """
        root = np.sqrt(self._labeled_costs)
        residuals = root * self._targets - self._labeled @ self._projections(labels[None])[0].T
        return self._targets - leave_out(self._labeled, residuals, groups) / root

    def refine(self, labelings: Array) -> Array:
        """Return balanced labellings improved until no flip or swap helps."""
        from sidelearn._solvers.flips import flip_and_swap

        labelings = labelings.copy() if self.n_rows <= _MAX_DENSE_ROWS else self._relabel(labelings)
        # A field holds what each row would gain in each class, as `_flips` defines it.
        fields = self.decisions(labelings) * (self._costs[:, None] / 2)
        lower, upper, _ = self.balance
        for labels, field in zip(labelings, fields, strict=True):
            field[np.arange(self.n_rows), labels] -= self._self_coupling
            rows, couplings = self._movable(field, labels)
            moved = labels[rows].copy()
            counts = np.bincount(labels, minlength=self.n_classes)
            tol = 1e-12 * np.abs(field).max()
            flip_and_swap(couplings, field[rows].T.copy(), moved, counts, lower, upper, tol)
            labels[rows] = moved
        return labelings

    def _movable(self, field: Array, labels: Array) -> tuple[Array | slice, Array]:
        """Return the rows that the local search may relabel, and their couplings."""
        if self.n_rows <= _MAX_DENSE_ROWS:
            return slice(None), self._all_couplings
        rivals = np.where(labels[:, None] == np.arange(self.n_classes), -np.inf, field).max(axis=1)
        order = np.argsort(field[np.arange(self.n_rows), labels] - rivals)
        each = _UNCERTAIN_ROWS // self.n_classes + 1
        rows = np.concatenate([order[labels[order] == k][:each] for k in range(self.n_classes)])
        return rows, _couplings(self._Z[rows])

    @cached_property
    def _all_couplings(self) -> Array:
        """Many are kept in float32, since they only propose labellings."""
        return _couplings(self._Z.astype(np.float32, copy=False) if self.n_rows > 1000 else self._Z)

    def _relabel(self, labelings: Array) -> Array:
        """Relabel all rows at once by their decisions. J is concave in T, so that lowers it."""
        for _ in range(5):
            decisions = self.decisions(labelings) * self._costs[:, None]
            labelings = np.array([self.balance.assign(scores) for scores in decisions])
        return labelings


def _couplings(Z: Array) -> Array:
    """Return ZZ' with a zero diagonal: how much each pair of rows gains from a common label."""
    couplings = Z @ Z.T
    np.fill_diagonal(couplings, 0)
    return couplings


def check_search(model: Any, rows: Rows) -> None:
    """Check the parameters of the search, before anything costly is done."""
    check_option(model.solver, "solver", ("genetic", "plain_genetic", "exact"))
    check_count(model.population_size, "population_size", 2)
    check_count(model.max_generations, "max_generations")
    if model.n_iter_no_change is not None:
        check_count(model.n_iter_no_change, "n_iter_no_change")
    if check_number(model.mutation_rate, "mutation_rate", allow_zero=True) > 1:
        raise ValueError(f"mutation_rate must be between 0 and 1, not {model.mutation_rate}.")
    limit = int(22 / np.log2(rows.n_classes))  # 2**22 labellings
    if model.solver == "exact" and (n_rows := (~rows.labeled).sum()) > limit:
        raise ValueError(
            f"solver='exact' tries every labelling, so with {rows.n_classes} classes it takes at "
            f"most {limit} unlabelled rows, not {n_rows}. Use solver='genetic'."
        )


def search_labels(model: Any, objective: LabelObjective, start: Array) -> tuple[Array, Array]:
    """Return the best labelling found, and the least J of each generation.

    ``model`` is the estimator, whose parameters set the search. ``start`` is a first guess of the
    unlabelled rows' class scores.
    """
    if model.solver == "exact":
        return _exact_search(objective)
    if model.solver == "plain_genetic":
        return _plain_search(model, objective)
    return _refined_search(model, objective, start)


def _plain_search(model: Any, objective: LabelObjective) -> tuple[Array, Array]:
    """Run the paper's search: random start, uniform crossover, and flips as mutations."""
    rng = check_random_state(model.random_state)
    shape = (model.population_size, objective.n_rows)

    def restore_balance(labelings: Array) -> Array:
        for k in np.flatnonzero(~objective.balance.holds(labelings)):
            scores = rng.rand(objective.n_rows, objective.n_classes)
            scores[np.arange(objective.n_rows), labelings[k]] += 2
            labelings[k] = objective.balance.assign(scores)
        return labelings

    def breed(population: Array) -> Array:
        mothers, fathers = _select_parents(population, model.population_size, rng)
        children = np.where(rng.rand(*shape) < 0.5, mothers, fathers)
        mutated = rng.rand(*shape) < model.mutation_rate
        children[mutated] += rng.randint(1, objective.n_classes, mutated.sum())
        return restore_balance(children % objective.n_classes)

    first = restore_balance(rng.randint(objective.n_classes, size=shape))
    return _evolve(model, objective, first, breed)


def _refined_search(model: Any, objective: LabelObjective, start: Array) -> tuple[Array, Array]:
    """Cross the parents' class scores in place of their labels, and refine each child.

    Mixing the labels of two good labellings gives a ragged, bad one. Mixing their decision
    functions gives a smooth one, from which flips and swaps reach a local optimum.
    """
    rng = check_random_state(model.random_state)
    size = model.population_size

    def label(scores: Array) -> Array:
        return objective.refine(np.array([objective.balance.assign(s) for s in scores]))

    def noise(strengths: Array) -> Array:
        return strengths[:, None, None] * _normalized(objective.random_decisions(size, rng))

    def breed(population: Array) -> Array:
        share = rng.rand(size, 1, 1)
        mothers, fathers = _select_parents(_normalized(objective.decisions(population)), size, rng)
        scores = share * mothers + (1 - share) * fathers + noise(2 * rng.rand(size) ** 2)
        mutated = rng.random_sample(scores.shape[:2]) < model.mutation_rate
        scores[mutated] = 3 * rng.standard_normal((mutated.sum(), scores.shape[2]))
        return label(scores)

    first = label(_normalized(start[None]) + noise(np.linspace(0, 2, size) ** 2))
    return _evolve(model, objective, first, breed)


def _select_parents(population: Array, size: int, rng: np.random.RandomState) -> Array:
    """Return mothers and fathers, by tournaments of two in a population sorted best first."""
    return population[rng.randint(len(population), size=(2, 2, size)).min(axis=1)]


def _evolve(
    model: Any, objective: LabelObjective, children: Array, breed: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Keep the best distinct labellings among parents and children, until J stops falling."""
    population = children[:0]
    values = np.empty(0)
    history = list[float]()
    patience = model.n_iter_no_change or model.max_generations
    for _ in progress(range(model.max_generations), model.max_generations, "Search", model.verbose):
        children = breed(population) if history else children
        population = np.concatenate([population, children])
        values = np.append(values, objective.values(children))
        distinct: dict[bytes, int] = {}
        for k in np.argsort(values, kind="stable").tolist():
            distinct.setdefault(population[k].tobytes(), k)
        kept = list(distinct.values())[: model.population_size]
        population = population[kept]
        values = values[kept]
        history.append(values[0])
        if len(history) > patience and values[0] >= history[-1 - patience] * (1 - 1e-6):
            break
    return population[0], np.array(history)


def _normalized(scores: Array) -> Array:
    """Scale each labelling's scores to a root mean square of 1."""
    return scores / np.sqrt(np.maximum((scores**2).mean(axis=(1, 2), keepdims=True), 1e-300))


def _exact_search(objective: LabelObjective) -> tuple[Array, Array]:
    """Try every balanced labelling, in batches. Labelling k is the digits of k."""
    total = objective.n_classes**objective.n_rows
    places = objective.n_classes ** np.arange(objective.n_rows)
    best = places
    least = np.inf
    for batch in gen_batches(total, 4096):
        labelings = np.arange(batch.start, batch.stop)[:, None] // places % objective.n_classes
        labelings = labelings[objective.balance.holds(labelings)]
        if len(labelings) and (values := objective.values(labelings)).min() < least:
            best = labelings[values.argmin()]
            least = values.min()
    return best, np.array([least])
