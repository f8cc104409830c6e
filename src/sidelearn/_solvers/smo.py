"""Compiled sequential minimal optimisation (SMO).

The problem is to maximise ``target @ beta - beta @ K @ beta / 2`` over
``lower <= beta <= upper``, with ``sum(beta)`` held at its starting value. For an SVM, beta is
each multiplier times its label. ``fitted`` is always ``K @ beta``, so the gradient is
``target - fitted``; a row with ``lower == upper`` takes no part, and gets its prediction free.

Each round picks the rows that can still move and works on them in single precision, eight or
more to an instruction. It then brings ``fitted`` up to date in double precision, so rounding in
a round can cost steps but not accuracy.

Importing this module loads numba, which is slow, so `sidelearn._solvers.svm` does it on first use.
Loops stand in place of array expressions because they compile several times faster.
"""

import numpy as np

from sidelearn._solvers.compiled import jit
from sidelearn._solvers.svm_limits import MAX_STEPS, TOLERANCE
from sidelearn._typing import Array

# K, target, lower, upper, beta and fitted. The solver changes the last two in place.
Dual = tuple[Array, Array, Array, Array, Array, Array]
# The rising values of C; for each, its (beta, fitted); and for each, its intercept.
Path = tuple[Array, Array, Array]
Span = tuple[int, int]

_BLOCKED = np.float32(-1e30)  # added to the gradient of a row that cannot move that way
_MIN_CURVATURE = np.float32(1e-7)
_ZERO = np.float32(0)
_TWO = np.float32(2)


@jit
def _bits(value: np.float32) -> np.int32:
    return np.float32(value).view(np.int32)


@jit
def _step_and_pick_rising(
    gradient: Array, row_i: Array, row_j: Array, step: np.float32, rise: Array, mask: np.int32
) -> int:
    """Apply a step to the gradient, and return the row with the largest gradient that can rise.

    Compilers vectorise an integer maximum but no argmax. So each value becomes an integer of the
    same order, whose lowest bits, ``mask``, are replaced by its position.
    """
    best = np.int32(-(2**31))
    for t in range(len(gradient)):
        value = gradient[t] - step * (row_i[t] - row_j[t])
        gradient[t] = value
        bits = _bits(value + rise[t])
        ordered = np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))
        best = max(best, np.int32((ordered & ~mask) | t))
    return int(best & mask)


@jit
def _pick_falling(
    gradient: Array, row_i: Array, diagonal: Array, i: int, fall: Array, mask: np.int32
) -> tuple[int, np.int32]:
    """Return the partner for row i that gains most, and the bits of the largest violation."""
    best = np.int32(0)
    widest = np.int32(0)
    top = gradient[i]
    own = diagonal[i]
    for t in range(len(gradient)):
        gap = top - gradient[t] + fall[t]
        gap = gap if gap > _ZERO else _ZERO
        curvature = own + diagonal[t] - _TWO * row_i[t]
        curvature = curvature if curvature > _MIN_CURVATURE else _MIN_CURVATURE
        best = max(best, np.int32((_bits(gap * gap / curvature) & ~mask) | t))
        widest = max(widest, _bits(gap))
    return int(best & mask), widest


@jit
def _gather(source: Array, active: Array, row: Array) -> None:
    for t in range(len(row)):
        row[t] = source[active[t]]


@jit
def add_row(fitted: Array, row: Array, amount: float) -> None:
    for t in range(len(fitted)):
        fitted[t] += amount * row[t]


@jit
def gradient_range(dual: Dual) -> tuple[float, float]:
    """Return the largest gradient that can rise and the smallest that can fall.

    At the optimum the first is no larger than the second.
    """
    _, target, lower, upper, beta, fitted = dual
    top = -np.inf
    bottom = np.inf
    for t in range(len(beta)):
        gradient = target[t] - fitted[t]
        top = max(top, gradient if beta[t] < upper[t] else -np.inf)
        bottom = min(bottom, gradient if beta[t] > lower[t] else np.inf)
    return top, bottom


@jit
def _round(dual: Dual, active: Array, center: float, max_steps: int, scratch: Array) -> int:
    """Take up to ``max_steps`` steps among the ``active`` rows, and return how many."""
    K, target, lower, upper, beta, fitted = dual
    size = len(active)
    width = (size + 31) // 32 * 32  # padded, so that the vector loops have no remainder
    gradient = np.zeros(width, np.float32)
    diagonal = np.zeros(width, np.float32)
    rise = np.full(width, _BLOCKED)
    fall = np.full(width, _BLOCKED)
    moved = np.empty(size)
    slot = np.full(size, -1)
    for t in range(size):
        row = active[t]
        moved[t] = beta[row]
        gradient[t] = target[row] - fitted[row] - center
        diagonal[t] = K[row, row]
        rise[t] = _ZERO if beta[row] < upper[row] else _BLOCKED
        fall[t] = _ZERO if beta[row] > lower[row] else _BLOCKED
    mask = np.int32(1)
    while mask < width:
        mask = np.int32(2 * mask + 1)

    # Kernel rows are cut down to the active columns when first needed.
    n_cached = 0
    steps = 0
    i = 0
    j = 0
    step = 0.0
    row_i = diagonal
    row_j = diagonal
    while steps < max_steps:
        i = _step_and_pick_rising(gradient, row_i, row_j, np.float32(step), rise, mask)
        if i >= size or rise[i] < 0:
            break
        if slot[i] < 0:
            slot[i] = n_cached * width
            n_cached = n_cached + 1
            scratch[slot[i] + size : slot[i] + width] = 0
            _gather(K[active[i]], active, scratch[slot[i] : slot[i] + size])
        row_i = scratch[slot[i] : slot[i] + width]
        j, widest = _pick_falling(gradient, row_i, diagonal, i, fall, mask)
        if widest < _bits(np.float32(0.9 * TOLERANCE)):
            break
        if slot[j] < 0:
            slot[j] = n_cached * width
            n_cached = n_cached + 1
            scratch[slot[j] + size : slot[j] + width] = 0
            _gather(K[active[j]], active, scratch[slot[j] : slot[j] + size])
        row_j = scratch[slot[j] : slot[j] + width]

        ceiling = upper[active[i]]
        floor = lower[active[j]]
        curvature = max(diagonal[i] + diagonal[j] - _TWO * row_i[j], _MIN_CURVATURE)
        step = min((gradient[i] - gradient[j]) / curvature, ceiling - moved[i], moved[j] - floor)
        moved[i] = ceiling if step == ceiling - moved[i] else moved[i] + step
        moved[j] = floor if step == moved[j] - floor else moved[j] - step
        rise[i] = _ZERO if moved[i] < ceiling else _BLOCKED
        fall[i] = _ZERO
        fall[j] = _ZERO if moved[j] > floor else _BLOCKED
        rise[j] = _ZERO
        steps += 1

    for t in range(size):
        row = active[t]
        if moved[t] != beta[row]:
            add_row(fitted, K[row], moved[t] - beta[row])
            beta[row] = moved[t]
    return steps


@jit
def descend(dual: Dual, budget: int, scratch: Array) -> int:
    """Improve ``beta`` in place for about ``budget`` steps. Return 0 once optimal, else 1."""
    _, target, lower, upper, beta, fitted = dual
    active = np.empty(len(beta), np.uint32)
    while budget > 0:
        top, bottom = gradient_range(dual)
        if top - bottom < TOLERANCE:
            return 0
        size = 0
        for t in range(len(beta)):
            gradient = target[t] - fitted[t]
            rises = beta[t] < upper[t]
            falls = beta[t] > lower[t]
            active[size] = t
            size += (rises & (gradient >= bottom)) | (falls & (gradient <= top))
        steps = min(budget, 10 * size + 100)
        budget -= 1 + _round(dual, active[:size], (top + bottom) / 2, steps, scratch)
    return 1


@jit
def intercept(dual: Dual) -> float:
    """Return the mean gradient of the free rows, or with none the middle of its optimal range."""
    _, target, lower, upper, beta, fitted = dual
    total = 0.0
    count = 0
    top = -np.inf
    bottom = np.inf
    for t in range(len(beta)):
        gradient = target[t] - fitted[t]
        slack = 1e-9 * min(upper[t] - lower[t], 1.0)
        rises = beta[t] < upper[t] - slack
        falls = beta[t] > lower[t] + slack
        total += gradient if rises & falls else 0.0
        count += rises & falls
        top = max(top, gradient if rises else -np.inf)
        bottom = min(bottom, gradient if falls else np.inf)
    if count:
        return total / count
    return bottom if top == -np.inf else top if bottom == np.inf else (top + bottom) / 2


@jit
def project(dual: Dual) -> None:
    """Move ``beta`` into its box, then to a sum of 0, changing as few rows as it can."""
    K, target, lower, upper, beta, fitted = dual
    excess = 0.0
    for t in range(len(beta)):
        slack = 1e-9 * (upper[t] - lower[t])
        inside = upper[t] if beta[t] > upper[t] - slack else beta[t]
        inside = lower[t] if beta[t] < lower[t] + slack else inside
        if abs(inside - beta[t]) > 1e-4 * slack:
            add_row(fitted, K[t], inside - beta[t])
        beta[t] = inside
        excess += inside
    while abs(excess) > 1e-11:
        sign = np.sign(excess)
        chosen = -1
        best = np.inf
        for t in range(len(beta)):
            movable = beta[t] > lower[t] if excess > 0 else beta[t] < upper[t]
            if movable and sign * (target[t] - fitted[t]) < best:
                chosen = t
                best = sign * (target[t] - fitted[t])
        inside = min(max(beta[chosen] - excess, lower[chosen]), upper[chosen])
        add_row(fitted, K[chosen], inside - beta[chosen])
        excess = 0.0 if inside == beta[chosen] - excess else excess + inside - beta[chosen]
        beta[chosen] = inside


@jit
def follow_path(
    K: Array, labels: Array, weights: Array, path: Path, span: Span, budget: int, scratch: Array
) -> tuple[int, bool]:
    """Solve the SVM for the positions ``range(*span)`` of the path, each from those before it.

    Return the next position, and whether the solver ran out of its budget there.
    """
    Cs, states, intercepts = path
    n_rows = len(labels)
    lower = np.empty(n_rows)
    upper = np.empty(n_rows)
    for k in range(span[0], span[1]):
        beta = states[k, 0]
        fitted = states[k, 1]
        # The path is piecewise linear in C, so the line through two solutions aims well.
        last = states[k - 1]
        before = states[max(k - 2, 0)]
        reach = min((Cs[k] - Cs[k - 1]) / (Cs[k - 1] - Cs[k - 2]), 100.0) if k > 1 else 0.0
        for t in range(n_rows):
            beta[t] = last[0, t] + reach * (last[0, t] - before[0, t])
            fitted[t] = last[1, t] + reach * (last[1, t] - before[1, t])
            signed = labels[t] * (Cs[k] * weights[t])
            lower[t] = min(signed, 0.0)
            upper[t] = max(signed, 0.0)
        dual = (K, labels, lower, upper, beta, fitted)
        project(dual)
        unfinished = descend(dual, budget, scratch)
        intercepts[k] = intercept(dual)
        if unfinished:
            return k, True
        at_bound = False
        for t in range(n_rows):
            at_bound |= weights[t] > 0 and abs(beta[t]) >= Cs[k] * weights[t]
        if not at_bound:  # no larger C changes anything
            for later in range(k + 1, len(Cs)):
                intercepts[later] = intercepts[k]
                for t in range(n_rows):
                    states[later, 0, t] = beta[t]
                    states[later, 1, t] = fitted[t]
            return len(Cs), False
    return span[1], False


@jit
def against_later_classes(a: int, problem: tuple[Array, ...], scores: Array) -> bool:
    """Solve the path of class ``a`` against each later class, on the rows of that pair alone.

    ``rows`` index the kernels and are sorted by class; each class begins at its entry in
    ``starts``. The (classes, C, test rows) ``scores`` are lowered to the pairs' decision values.
    Return whether every solve converged.
    """
    K, K_test, rows, weights, starts, Cs = problem
    converged = True
    n_first = starts[a + 1] - starts[a]
    decisions = np.empty(K_test.shape[1])
    for b in range(a + 1, len(starts) - 1):
        size = n_first + starts[b + 1] - starts[b]
        members = np.empty(size, np.uint32)
        labels = np.empty(size)
        costs = np.empty(size)
        for t in range(size):
            position = starts[a] + t if t < n_first else starts[b] + t - n_first
            members[t] = rows[position]
            costs[t] = weights[position]
            labels[t] = 1.0 if t < n_first else -1.0
        states = np.zeros((len(Cs), 2, size))
        intercepts = np.zeros(len(Cs))
        converged &= _solve_pair(K, members, labels, costs, (Cs, states, intercepts))
        for k in range(1, len(Cs)):
            if k == 1 or _differ(states[k, 0], states[k - 1, 0]):
                decisions[:] = 0
                for t in range(size):
                    if states[k, 0, t] != 0:
                        add_row(decisions, K_test[members[t]], states[k, 0, t])
            _lower(scores[a, k - 1], decisions, intercepts[k], 1.0)
            _lower(scores[b, k - 1], decisions, intercepts[k], -1.0)
    return converged


@jit
def _solve_pair(K: Array, members: Array, labels: Array, weights: Array, path: Path) -> bool:
    """Fill in the whole path for the rows ``members`` of K. Return whether it converged."""
    size = len(members)
    part = np.empty((size, size), np.float32)
    for t in range(size):
        _gather(K[members[t]], members, part[t])
    scratch = np.empty(size * (size + 32), np.float32)
    budget = np.int64(MAX_STEPS)  # not a literal, for which numba would compile the solver again
    converged = True
    k = np.int64(1)
    while k < len(path[0]):
        k, unfinished = follow_path(part, labels, weights, path, (k, len(path[0])), budget, scratch)
        converged &= not unfinished
        k += unfinished
    return converged


@jit
def _differ(first: Array, second: Array) -> bool:
    count = 0
    for t in range(len(first)):
        count += first[t] != second[t]
    return count > 0


@jit
def _lower(scores: Array, decisions: Array, offset: float, sign: float) -> None:
    for t in range(len(scores)):
        value = sign * (decisions[t] + offset)
        scores[t] = value if value < scores[t] else scores[t]
