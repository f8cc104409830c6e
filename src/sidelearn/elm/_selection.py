"""The choice of an ELM's C, and its output weights at that C, from the summary of its rows.

A row's leave-one-out residual is ``r / (1 - leverage)``, for its residual r in the fit to all rows.
The error of a C is found in one of three ways:

- If the sample holds every row, it is the exact leave-one-out error. A group, or a row with its
  duplicates, is left out whole.
- If not, the sums give the training error of all rows. What leaving rows out adds to it is
  estimated from the sampled rows, each weighted by the rows that it stands for.
- If the sample lacks some rows of its groups, or many duplicates, it cannot leave them out whole.
  ``fit`` then supplies the sums of five folds, and C is cross-validated on those.
"""

from typing import NamedTuple

import numpy as np

from sidelearn._base.held_out import held_out_groups, sole_rows
from sidelearn._runtime import row_blocks
from sidelearn._solvers import ridge
from sidelearn._typing import Array, Grid
from sidelearn._validation.parameters import check_grid
from sidelearn.elm._layers import hidden_features
from sidelearn.elm._summary import RowSummary, Summarizer, Sums, fold_of


class Solution(NamedTuple):
    C: float
    coef: Array  # (units, targets)
    held_out: Array  # the outputs of the sampled rows, each by the fit without it


class Selection:
    """Solves for the output weights at the best C of a grid."""

    def __init__(self, summarizer: Summarizer, summary: RowSummary) -> None:
        self.summary = summary
        self.is_regression = not summarizer.n_classes
        self.rows = summary.sample.as_rows()
        self.weights = summary.represented_weights(summarizer.n_classes)
        self.H = hidden_features(summarizer.layer, self.rows.X, summary.single)
        self.T = summarizer.targets(self.rows.y)

        groups = None
        if summary.is_complete:
            groups = held_out_groups(self.rows)

        # The only row of a class cannot be left out, so its fitted output is used instead.
        self.is_singleton = sole_rows(self.rows)
        if self.is_singleton.any():  # in the sample, but perhaps not among all rows
            totals = summary.class_totals(summarizer.n_classes)
            self.is_singleton &= np.isclose(totals[self.rows.y], self.rows.weights, atol=0)

        # There are no sums unless the rows outnumber the units; HH' is then the smaller matrix.
        self.solver: ridge.DualRidge | ridge.PrimalRidge
        if summary.sums is None:
            self.solver = ridge.DualRidge(self.H @ self.H.T, self.T, self.rows.weights, groups)
        else:
            self.solver = self._primal_solver(summary.sums, np.arange(len(self.T)), groups)

    def solve(self, C: Grid, fold_sums: dict[int, Sums] | None = None) -> Solution:
        """Choose among the values of the parameter ``C``, and solve at the best."""
        # The default grid follows the scale of H.
        sums = self.summary.sums
        if sums is None:
            variation = ridge.variation(self.H, self.rows.weights)
        else:
            variation = sums.output_variation()
        Cs = np.unique(check_grid(C, "C", ridge.default_Cs(variation)))

        best = Cs[0]
        if len(Cs) > 1:
            if fold_sums:
                errors = self._cross_validated_errors(Cs, fold_sums)
            else:
                errors = self._leave_one_out_errors(Cs)
            best = Cs[ridge.least_error(self._combine_targets(errors))]

        # A path is indexed first by C, of which this one has only the best.
        if len(Cs) == 1 and isinstance(self.solver, ridge.PrimalRidge):
            path = self.solver.solve(best)  # by Cholesky, as no search needed the eigenvectors
        else:
            path = self.solver.path(np.array([best]))

        coef = path.coef[0]
        if sums is None:  # these are the dual coefficients, inv(inv(W) / C + HH') T
            coef = self.H.T @ coef

        held_out = path.tested(self.is_singleton)[0]
        if fold_sums:
            out_of_fold = self._out_of_fold_outputs(best, fold_sums)
            held_out = np.where(self.is_singleton[:, None], held_out, out_of_fold)
        return Solution(float(best), coef, held_out)

    def _primal_solver(self, sums: Sums, rows: Array, groups: Array | None) -> ridge.PrimalRidge:
        """Return a solver that fits to ``sums``, and gives the outputs of these sampled rows."""
        weights = self.rows.weights[rows]
        return ridge.PrimalRidge(
            sums.gram, sums.cross_products, self.H[rows], self.T[rows], weights, groups
        )

    def _batches(self, Cs: Array) -> list[Array]:
        """Cut the grid, since the solutions of all C at once would dwarf many targets."""
        n_numbers = sum(self.H.shape) * self.T.shape[1]
        return [Cs[block] for block in row_blocks(len(Cs), 32 * n_numbers)]

    def _leave_one_out_errors(self, Cs: Array) -> Array:
        """Return the summed squared leave-one-out error, by C and target."""
        errors = []
        for batch in self._batches(Cs):
            path = self.solver.path(batch)
            error = self.weights @ (path.tested(self.is_singleton) - self.T) ** 2
            if self.summary.sums is not None and not self.summary.is_complete:
                # Replace the sample's estimate of the training error by the exact one.
                sampled = self.weights @ (path.fitted - self.T) ** 2
                error += self.summary.sums.squared_errors(path.coef) - sampled
            errors.append(error)
        return np.concatenate(errors)

    def _solver_without(self, fold: Sums, rows: Array) -> ridge.PrimalRidge:
        """Return the solver of all rows but those of one fold."""
        assert self.summary.sums is not None
        return self._primal_solver(self.summary.sums.plus(fold, sign=-1), rows, None)

    def _cross_validated_errors(self, Cs: Array, fold_sums: dict[int, Sums]) -> Array:
        """Return the summed squared error of a cross-validation, by C and target."""
        no_rows = np.arange(0)  # a fold's error follows from its sums
        errors = np.zeros((len(Cs), self.T.shape[1]))
        for fold in fold_sums.values():
            solver = self._solver_without(fold, no_rows)
            batches = self._batches(Cs)
            errors += np.concatenate([fold.squared_errors(solver.path(b).coef) for b in batches])
        return errors

    def _out_of_fold_outputs(self, C: float, fold_sums: dict[int, Sums]) -> Array:
        """Return each sampled row's outputs by the fit without its fold."""
        outputs = np.empty_like(self.T)
        folds = fold_of(self.rows)
        for k, fold in fold_sums.items():
            rows = np.flatnonzero(folds == k)
            outputs[rows] = self._solver_without(fold, rows).solve(C).fitted[0]
        return outputs

    def _combine_targets(self, errors: Array) -> Array:
        """Sum over the targets. Those of a regression count in units of their variance."""
        if not self.is_regression:
            return errors.sum(axis=1)
        if self.summary.sums is None:
            variations = self.weights @ (self.T - np.average(self.T, 0, self.weights)) ** 2
        else:
            variations = self.summary.sums.target_variations()
        return (errors / np.where(variations > 0, variations, np.inf)).sum(axis=1)
