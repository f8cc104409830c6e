"""T-ELM's priors on the output weights, and the automatic choice among them.

The paper penalises ``|B|^2``, which is a prior of covariance I on B. Here the rows, labelled or
not, can shape that covariance S in two ways:

- ``sharpen`` raises the layer's kernel HH' to the power ``1 + sharpen``.
- ``manifold`` adds a penalty on the outputs' roughness along a nearest-neighbour `Graph`.

`FeatureSpace` turns H to its principal axes, as F. Ridge regression under a `Prior` has the kernel
F S F'. With a root, S = R R', it is plain ridge regression on the features F R, so the rest of
T-ELM sees only those. `PriorSelection` fits the labelled rows under each candidate prior, and
picks one or averages several.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg, sparse
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from sidelearn._base.held_out import held_out_groups, sole_rows
from sidelearn._base.rows import Rows
from sidelearn._meta.transformers import fit_transformer
from sidelearn._runtime import require_memory, row_blocks
from sidelearn._solvers import arrays
from sidelearn._solvers.arrays import as_columns, densify
from sidelearn._solvers.ridge import default_Cs, held_out_error, least_error, ridge_path, variation
from sidelearn._solvers.scaling import RobustScaler, Standardizer, varying_columns
from sidelearn._splitting import splits
from sidelearn._typing import Array, Grid
from sidelearn._validation.parameters import check_grid
from sidelearn.elm._hidden import RandomHiddenLayer
from sidelearn.elm._layers import (
    hidden_features,
    make_layer,
    options_for_shape,
    target_offsets,
    with_intercept,
)
from sidelearn.transductive._balance import Balance
from sidelearn.transductive._unlabeled import with_guesses

ENOUGH_LABELS = 30  # for leave-one-out error to tell candidates apart
_POWERS = (0.0, 1.0, 3.0)  # the candidates for sharpen; 0 is the supervised model
_STRENGTHS = (1e3, 1e6)  # the candidates for manifold, over the variance of the features
_MIN_WEIGHT = 0.01  # in the average, below which a candidate is not worth its computation


class FeatureSpace:
    """A fitted layer's outputs H, as ``F = H @ axes`` for the eigenvectors of H'H, largest last.

    Only sharpening needs those axes. Without ``rotate``, F is H itself, unless H has more columns
    than rows. After `_single_precision_eigh`, F and the priors are float32, which perturbs the
    prior a little.
    """

    def __init__(self, layer: Any, X: Array, rotate: bool = True) -> None:
        self.layer = layer
        H = hidden_features(layer, X).astype(np.float64, copy=False)
        wide = len(H) < H.shape[1]
        self.F, self._vectors, self._H = H, sparse.eye(H.shape[1]), H if wide else None
        if rotate or wide:
            A = H if wide else H.T
            values, V = _single_precision_eigh(A) or arrays.eigh(A @ A.T)
            self.values = values[values > 1e-15 * values[-1]]  # the rest is rounding error
            self._vectors = V = V[:, -len(self.values) :]
            F = V * np.sqrt(self.values) if wide else H.astype(V.dtype, copy=False) @ V
            self.F = np.ascontiguousarray(F)
        self.sample = self.F[:: 1 + len(self.F) // 150]  # enough rows to measure a variance
        self.variance = total_variance(self.sample)

    def layer_weights(self, coef: Array) -> Array:
        """Return ``axes @ coef``: the weights on H that give the outputs ``F @ coef``."""
        if self._H is None:
            return self._vectors @ coef
        V, H = self._vectors, self._H
        weights = H.T @ (V @ (coef / np.sqrt(self.values)[:, None]))
        if V.dtype == np.float32:  # too rough to invert HH' with, so refine iteratively
            outputs = self.F @ coef
            for _ in range(5):
                residuals = (outputs - H @ weights).astype(V.dtype)
                weights += H.T @ (V @ (V.T @ residuals / self.values[:, None]))
        return weights

    def gains(self, power: float) -> Array:
        """Return the factors on F that raise the kernel FF' to ``1 + power``, keeping its trace.

        The leading direction is the units' common mean. It is left as it is, or it would swamp
        all others.
        """
        if not power or self.F.shape[1] < 2:
            return np.ones(self.F.shape[1], self.F.dtype)
        others = self.values[:-1]
        squares = (others / others[-1]) ** power
        squares *= others.sum() / (others @ squares)
        return np.sqrt(np.append(squares, 1.0), dtype=self.F.dtype)


def _single_precision_eigh(A: Array) -> tuple[Array, Array] | None:
    """Decompose a large AA' in float32, if all its eigenvalues exceed that rounding error.

    They do if it is still positive definite with that error taken off its diagonal.
    """
    if not (1000 <= len(A) <= arrays.MAX_CHOLESKY_ROWS and 1 < np.linalg.norm(A) < 1e7):
        return None
    single = A.astype(np.float32)
    gram = single @ single.T
    shifted = gram.copy()
    np.fill_diagonal(shifted, gram.diagonal() - np.finfo(np.float32).eps * gram.trace())
    failed = linalg.lapack.spotrf(shifted.T, overwrite_a=True)[1]
    return None if failed else arrays.eigh(gram, single=True)


@dataclass
class Prior:
    """A root R, which is ``diag(gains)`` times ``inv(L')``, or times M for a mixture of priors."""

    sharpen: float
    manifold: float
    gains: Array
    L: Array | None = None  # lower triangular, like M
    M: Array | None = None

    @classmethod
    def build(cls, space: FeatureSpace, sharpen: float, manifold: float, roughness: Array) -> Self:
        """Sharpen the kernel, and make weights w on F cost ``manifold * w' roughness w``."""
        gains = space.gains(sharpen)
        penalty = roughness * manifold
        if sharpen:
            penalty *= np.outer(gains, gains)
        return cls(sharpen, manifold, gains, L=cholesky(penalty, 1.0))

    def features(self, F: Array) -> Array:
        """Return ``F @ R``."""
        scaled = F * self.gains
        solve, multiply = linalg.get_blas_funcs(("trsm", "trmm"), [scaled])
        if self.L is not None:
            scaled = solve(1.0, self.L.T, scaled.T, trans_a=True, overwrite_b=True).T
        if self.M is not None:
            scaled = multiply(1.0, self.M.T, scaled.T, overwrite_b=True).T
        return scaled

    def weights(self, coef: Array) -> Array:
        """Return ``R @ coef``."""
        if self.L is not None:
            coef = linalg.solve_triangular(self.L.T, coef, check_finite=False)
        return self.gains[:, None] * (coef if self.M is None else self.M @ coef)


def mix_priors(priors: list[Prior], shares: Array, leading: Prior) -> Prior:
    """Return the weighted sum of some priors' covariances, under the settings of one of them."""
    pairs = list(zip(priors, shares.tolist(), strict=True))
    ones = np.ones_like(leading.gains)
    diagonal = sum((share * prior.gains**2 for prior, share in pairs if prior.L is None), 0 * ones)
    if all(prior.L is None for prior in priors):
        return Prior(leading.sharpen, leading.manifold, np.sqrt(diagonal))
    lower = np.diag(diagonal)  # the only half that a Cholesky factorisation reads
    for prior, share in pairs:
        if prior.L is not None:
            covariance = linalg.get_lapack_funcs("potri", [lower])(prior.L.T)[0].T
            covariance *= share * np.outer(prior.gains, prior.gains) if prior.sharpen else share
            lower += covariance
    return Prior(leading.sharpen, leading.manifold, ones, M=cholesky(lower, 0.0))


def lower_gram(S: Any, H: Array) -> Array:
    """Return the lower half of A'A for ``A = S @ H`` and a sparse S."""
    total: Any = None
    for block in row_blocks(len(H), 8 * H.shape[1]):
        A = S[block] @ H
        total = linalg.get_blas_funcs("syrk", [A])(1.0, A.T, beta=1.0, c=total, overwrite_c=True)
    return total.T


def cholesky(matrix: Array, ridge: float) -> Array:
    """Return the lower root of a semi-definite matrix plus a ridge, overwriting the matrix.

    If rounding error breaks the factorisation, it is tried again with a slightly larger diagonal.
    """
    diagonal = matrix.diagonal() + ridge
    for jitter in np.finfo(matrix.dtype).eps * np.array([0, 16, 450 * len(matrix)]):
        np.fill_diagonal(matrix, diagonal * (1 + jitter))
        with suppress(np.linalg.LinAlgError):
            return arrays.lower_root(matrix)
    raise ValueError("T-ELM's problem is singular at these settings. Use a smaller C or manifold.")


def total_variance(features: Array) -> float:
    """Return the mean squared distance of rows from their center: the natural unit of 1 / C."""
    variance = features.var(axis=0, dtype=float).sum()
    return float(variance) if variance > 1e-20 * (features[0] @ features[0]) else 1.0


class Graph:
    """Joins each row to its ten nearest, with weights exp(-4 d^2 / (r_i r_j)).

    r is a row's distance to the last of them, so the weights follow the local density.
    """

    def __init__(self, X: Array) -> None:
        X = X[:, varying_columns(X)]
        # A wide table of mostly zeros holds words or fingerprints.
        if options_for_shape(*X.shape)["init"] == "span" and arrays.is_mostly_zero(X):
            X = normalize(_in_robust_units(X)) * np.sqrt(X.shape[1])
        else:
            X = _weigh_by_range(Standardizer().fit(X).rescale(X))
        n_rows, self.n_features = X.shape
        k = min(10, n_rows - 1)
        index = NearestNeighbors(n_neighbors=k + 1).fit(X)
        # In blocks, between which Ctrl-C is seen.
        found = [index.kneighbors(X[rows]) for rows in row_blocks(n_rows, X.size, megabytes=1000)]
        distances, neighbors = (np.concatenate(part) for part in zip(*found, strict=True))
        radii = distances[:, -1]
        apart = radii > 1e-6  # not a row with ten copies
        self.radius = float(np.median(radii[apart])) if apart.any() else 1.0
        radii = np.where(apart, radii, self.radius)
        # The cap keeps an isolated row attached to its neighbours.
        weights = np.exp(-4 * np.minimum(distances**2 / (radii[:, None] * radii[neighbors]), 4))
        rows = np.repeat(np.arange(n_rows), k + 1)
        weights = weights.ravel() * (rows != neighbors.ravel())
        edges = sparse.csr_array((weights, (rows, neighbors.ravel())), shape=(n_rows, n_rows))
        self.edges: Any = edges.maximum(edges.T)
        self.degrees = self.edges.sum(axis=1)

    def roughness(self, H: Array) -> Array:
        """Return the lower half of H'SH, for S = (Laplacian / mean degree)²."""
        laplacian = sparse.csr_array(sparse.diags(self.degrees) - self.edges) / self.degrees.mean()
        return lower_gram(laplacian.astype(H.dtype), H)

    def cut(self, codes: Array) -> float:
        """Return the normalised cut: the mean share of a class's edge weight that leaves it."""
        members = (codes[:, None] == np.unique(codes)).astype(float)
        inside = (members * (self.edges @ members)).sum(axis=0)
        volumes = self.degrees @ members
        return float(np.mean(1 - inside / volumes))


def _in_robust_units(X: Any) -> Any:
    """Scale the columns robustly. Those that are mostly zeros stay so."""
    return RobustScaler().fit(X).transform(X)


def _weigh_by_range(Z: Any) -> Any:
    """Divide standardised columns by the cube of their range, keeping their total variance.

    That favours shapes and clusters over bell-shaped noise and near-blank pixels.
    """
    ranges = np.ravel(densify(Z.max(axis=0) - Z.min(axis=0)))
    factors = 1 / np.where(ranges > 0, ranges, np.inf) ** 3.0
    return Z @ sparse.diags(factors / (np.sqrt(np.mean(factors**2)) or 1.0))


class Candidate(NamedTuple):
    """Ridge regression of the labelled rows alone, under one prior and at its best C."""

    space: FeatureSpace
    prior: Prior
    offsets: Array  # taken off targets that lie far from 0
    variance: float  # of the prior's features, over all rows
    C: float
    coef: Array  # (features, targets)
    held_out: Array  # leave-one-out outputs
    error: float  # their squared error, over the variance of the targets

    def outputs(self, coef: Array) -> Array:
        """Return the outputs of all rows, for weights on the prior's features."""
        return self.space.F @ self.prior.weights(coef)

    def layer_weights(self, coef: Array) -> Array:
        """Return B, as (targets, units), for weights on the prior's features."""
        return self.space.layer_weights(self.prior.weights(coef)).T


class PriorSelection:
    """Draws the hidden layer of a T-ELM, and chooses its prior and C.

    It reads the parameters ``n_hidden``, ``hidden_layer``, ``C``, ``manifold`` and
    ``random_state`` from the estimator ``model``. A regressor has no ``sharpen``, and passes 0.
    """

    def __init__(self, model: Any, rows: Rows, sharpen: Grid) -> None:
        self.model = model
        self.rows = rows
        self.sharpen: Any = sharpen
        self.powers = check_grid(sharpen, "sharpen", 0, allow_zero=True)  # of the graph's priors
        self.transductive = not rows.labeled.all()
        default = [0, 1] if self.transductive else 0
        strengths = check_grid(model.manifold, "manifold", default, allow_zero=True)
        self.graph_required = strengths.all()
        self.X = rows.X.astype(np.float64, copy=False)
        self.n_varying = len(varying_columns(self.X))
        self.graph = Graph(self.X) if strengths.any() else None
        # Also try units that vary within a neighbourhood, if the usual ones are far too smooth.
        usual = RandomHiddenLayer().weight_scale
        scale = usual * np.sqrt(self.graph.n_features) / self.graph.radius if self.graph else usual
        is_needed = model.hidden_layer is None and scale > 2 * usual
        self._steep_options = {"weight_scale": min(scale, 40.0)} if is_needed else {}  # 40: a step
        self.labeled = rows[rows.labeled]
        self.groups = held_out_groups(self.labeled)

    def choose(self, balance: Balance | None = None) -> Candidate:
        """Return the fit under the chosen prior. A regression has no ``balance``."""
        if balance is not None and self.transductive and len(self.labeled) < ENOUGH_LABELS:
            return self._choose_by_cut(balance)
        return self._choose_by_error()

    def _choose_by_cut(self, balance: Balance) -> Candidate:
        """With few labels, use the graph if the classes that it gives are its clusters.

        They are if they cut under a fifth of the edge weight. Else sharpen the kernel. C is not
        searched. The graph leaves so few smooth functions that it can have the larger one.
        """
        if self.graph is not None:
            space = self._draw_layer(**self._steep_options) if self._steep_options else self._space
            priors = self._graph_priors(space, self.graph, _STRENGTHS[-1:])
            fits = [self._fit(space, prior, relative_C=100) for prior in priors]
            scores = [arrays.class_scores(f.outputs(f.coef)[~self.rows.labeled]) for f in fits]
            cuts = [self.graph.cut(with_guesses(self.rows, balance.assign(s)).y) for s in scores]
            if min(cuts) < 0.2 or self.graph_required:
                return fits[int(np.argmin(cuts))]
        fits = [self._fit(self._space, prior, relative_C=1) for prior in self._kernel_priors(1)]
        return min(fits, key=lambda fit: fit.error)

    def _choose_by_error(self) -> Candidate:
        """Combine the priors by leave-one-out error. Use steeper units only if far better."""
        powers = _POWERS if self.transductive else 0
        priors = [] if self.graph_required else self._kernel_priors(powers)
        if self.graph is not None:
            priors += self._graph_priors(self._space, self.graph, _STRENGTHS)
        usual = self._combine([self._fit(self._space, prior) for prior in priors])
        if self.graph is None or not self._steep_options:
            return usual
        space = self._draw_layer(**self._steep_options)
        steep = [self._fit(space, p) for p in self._graph_priors(space, self.graph, _STRENGTHS)]
        return self._combine(steep) if self._evidence([usual, *steep])[0] < _MIN_WEIGHT else usual

    def _combine(self, fits: list[Candidate]) -> Candidate:
        """Average the priors, each at the variance of the best. Of a user's grid, take the best."""
        weights = self._evidence(fits)
        best = fits[weights.argmax()]
        kept = np.flatnonzero(weights >= _MIN_WEIGHT)
        if len(kept) == 1 or np.size(self.model.manifold) > 1 or np.size(self.sharpen) > 1:
            return best
        rescaling = np.array([best.variance / fits[k].variance for k in kept])
        shares = rescaling * weights[kept] / weights[kept].sum()
        return self._fit(best.space, mix_priors([fits[k].prior for k in kept], shares, best.prior))

    def _evidence(self, fits: list[Candidate]) -> Array:
        """Weigh each fit by its leave-one-out error to the power -n / 4, for n independent labels.

        The best has 1. A likelihood would have -n / 2, but these errors are too noisy for that.
        """
        n_labels = len(self.labeled if self.groups is None else np.unique(self.groups))
        errors = np.array([fit.error for fit in fits]) + np.finfo(float).eps
        return (errors.min() / errors) ** (n_labels / 4)

    def _fit(self, space: FeatureSpace, prior: Prior, relative_C: float = 0) -> Candidate:
        """Fit the labelled rows. Unless 0, ``relative_C`` over the variance is the default C."""
        if self.rows.n_classes:
            offsets = np.zeros(1)
            T = arrays.signed_targets(self.labeled.y, self.rows.n_classes)
        else:
            moments = arrays.column_moments(as_columns(self.labeled.y), None)
            offsets = target_offsets(space.layer, *moments)
            T = as_columns(self.labeled.y) - offsets
        weights = self.labeled.weights
        A = prior.features(space.F[self.rows.labeled]).astype(np.float64)
        variance = total_variance(prior.features(space.sample))
        fixed = relative_C / variance / splits.typical_weight(weights)
        Cs = np.unique(check_grid(self.model.C, "C", fixed or default_Cs(variation(A, weights))))
        path = ridge_path(A, T, weights, Cs, self.groups)
        held_out = path.tested(sole_rows(self.labeled))
        errors = held_out_error(held_out, T, weights, pooled=self.rows.n_classes > 0)
        best = least_error(errors)
        solution = float(Cs[best]), path.coef[best], held_out[best], errors[best]
        return Candidate(space, prior, offsets, variance, *solution)

    def _kernel_priors(self, default_powers: Any) -> list[Prior]:
        powers = check_grid(self.sharpen, "sharpen", default_powers, allow_zero=True)
        return [Prior(power, 0.0, self._space.gains(power)) for power in powers.tolist()]

    def _graph_priors(self, space: FeatureSpace, graph: Graph, relative: Any) -> list[Prior]:
        """Return the graph's priors. By default, manifold is ``relative`` over the variance."""
        default = np.divide(relative, space.variance)
        strengths = check_grid(self.model.manifold, "manifold", default, allow_zero=True)
        roughness = graph.roughness(space.F)
        cells = product(self.powers.tolist(), strengths[strengths > 0].tolist())
        return [Prior.build(space, power, strength, roughness) for power, strength in cells]

    @cached_property
    def _space(self) -> FeatureSpace:
        return self._draw_layer()

    def _draw_layer(self, **options: Any) -> FeatureSpace:
        rows, is_steep = self.rows, bool(options)
        options = options_for_shape(len(rows), self.n_varying) | options
        if self.transductive and self.n_varying <= 500:  # robust scaling makes sparse rows dense
            options["init"] = "robust"
        n_hidden = self.model.n_hidden
        if n_hidden is None:  # the graph needs more units than rows, where that is affordable
            # Where a steep layer can serve the graph, the usual one is not worth that on many rows.
            most_rows = 2000 if self._steep_options and not is_steep else 10_000
            doubled = self.transductive and 500 < len(rows) <= most_rows
            n_hidden = 2000 if doubled and options.get("init") != "span" else 1000
        layer = make_layer(
            self.model.hidden_layer,
            n_hidden=n_hidden,
            is_regression=not rows.n_classes,
            random_state=self.model.random_state,
            **options,
        )
        width = getattr(layer, "n_hidden", n_hidden)
        job = f"T-ELM on {len(rows):,} rows with {width:,} units"
        remedy = "Lower n_hidden, or fit on a sample of the unlabelled rows and predict the rest."
        require_memory(8 * width * (3 * len(rows) + 6 * min(width, len(rows))), job, remedy)
        layer = fit_transformer(layer, self.X, self.labeled.y, rows.labeled)
        layer = with_intercept(layer, lambda: self.X, rows.n_classes > 0)
        return FeatureSpace(layer, self.X, rotate=not is_steep or bool(self.powers.any()))
