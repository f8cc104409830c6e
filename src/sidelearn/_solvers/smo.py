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

from sidelearn._solvers.compiled import at_least, at_most, jit
from sidelearn._solvers.svm_limits import MAX_STEPS, PADDING, TOLERANCE
from sidelearn._typing import Array

# K, target, lower, upper, beta and fitted. The solver changes the last two in place.
Dual = tuple[Array, Array, Array, Array, Array, Array]
# The rising values of C; for each, its (beta, fitted); and for each, its intercept.
Path = tuple[Array, Array, Array]
Span = tuple[int, int]  # a start and a stop among the positions of a path

_BLOCKED = np.float32(-1e30)  # added to the gradient of a row that cannot move that way
_MIN_CURVATURE = np.float32(1e-7)  # equal rows have none, and we divide by it
# A round aims a little lower, so that its result still passes in double precision.
_ROUND_TOLERANCE = np.float32(0.9 * TOLERANCE)
_NEAR_BOUND = 1e-9  # as a share of its box, within which a multiplier is at the bound
_MAX_EXCESS = 1e-11  # a sum of multipliers under this is 0 but for rounding
_MAX_REACH = 100.0  # of the last step along the path; going further would magnify its error

# Python's own numbers would turn a sum into double precision.
_ZERO = np.float32(0)
_TWO = np.float32(2)


# The steps of one round, in single precision


@jit
def _bits(value: np.float32) -> np.int32:
    return np.float32(value).view(np.int32)


@jit
def _step_and_pick_rising(
    gradient: Array,
    row_i: Array,
    row_j: Array,
    step: np.float32,
    rise: Array,
    mask: np.int32,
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
        ordered = np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))  # negative floats order in reverse
        best = max(best, np.int32((ordered & ~mask) | t))
    return int(best & mask)


@jit
def _pick_falling(
    gradient: Array,
    row_i: Array,
    diagonal: Array,
    i: int,
    fall: Array,
    mask: np.int32,
) -> tuple[int, np.int32]:
    """Return the partner for row i that gains most, and the bits of the largest violation."""
    top = gradient[i]
    own = diagonal[i]

    best = np.int32(0)
    widest = np.int32(0)
    for t in range(len(gradient)):
        violation = at_least(top - gradient[t] + fall[t], _ZERO)
        curvature = at_least(own + diagonal[t] - _TWO * row_i[t], _MIN_CURVATURE)
        gain = violation * violation / curvature

        best = max(best, np.int32((_bits(gain) & ~mask) | t))
        widest = max(widest, _bits(violation))
    return int(best & mask), widest


@jit
def _barrier(can_move: bool) -> np.float32:
    """Return what is added to a row's gradient, so that it is picked only if it can move."""
    if can_move:
        return _ZERO
    return _BLOCKED


@jit
def _gather(source: Array, active: Array, row: Array) -> None:
    for t in range(len(row)):
        row[t] = source[active[t]]


@jit
def add_row(fitted: Array, row: Array, amount: float) -> None:
    for t in range(len(fitted)):
        fitted[t] += amount * row[t]


@jit
def _round(dual: Dual, active: Array, center: float, max_steps: int, scratch: Array) -> int:
    """Take up to ``max_steps`` steps among the ``active`` rows, and return how many.

    The gradients are taken from their ``center``, so that single precision keeps their differences.
    """
    K, target, lower, upper, beta, fitted = dual
    size = len(active)
    width = (size + PADDING - 1) // PADDING * PADDING

    mask = np.int32(1)
    while mask < width:
        mask = np.int32(2 * mask + 1)

    # Copy the active rows' part of the problem. The padding can move neither way.
    moved = np.empty(size)
    gradient = np.zeros(width, np.float32)
    diagonal = np.zeros(width, np.float32)
    rise = np.full(width, _BLOCKED)
    fall = np.full(width, _BLOCKED)
    for t in range(size):
        row = active[t]
        moved[t] = beta[row]
        gradient[t] = target[row] - fitted[row] - center
        diagonal[t] = K[row, row]
        rise[t] = _barrier(beta[row] < upper[row])
        fall[t] = _barrier(beta[row] > lower[row])

    # A kernel row is cut down to the active columns when first needed, into a slot of ``scratch``.
    slot = np.full(size, -1)
    free_slot = 0

    # Each step is applied to the gradient in the pass that picks the next. The first is 0.
    step = 0.0
    row_i = diagonal
    row_j = diagonal
    n_steps = 0
    while n_steps < max_steps:
        i = _step_and_pick_rising(gradient, row_i, row_j, np.float32(step), rise, mask)
        if i >= size or rise[i] < 0:
            break

        if slot[i] < 0:
            slot[i] = free_slot
            free_slot += width
            scratch[slot[i] + size : free_slot] = 0
            _gather(K[active[i]], active, scratch[slot[i] : slot[i] + size])
        row_i = scratch[slot[i] : slot[i] + width]

        j, widest = _pick_falling(gradient, row_i, diagonal, i, fall, mask)
        if widest < _bits(_ROUND_TOLERANCE):
            break

        if slot[j] < 0:
            slot[j] = free_slot
            free_slot += width
            scratch[slot[j] + size : free_slot] = 0
            _gather(K[active[j]], active, scratch[slot[j] : slot[j] + size])
        row_j = scratch[slot[j] : slot[j] + width]

        # Row i rises and row j falls by the best step that their boxes allow.
        ceiling = upper[active[i]]
        floor = lower[active[j]]
        room_above = ceiling - moved[i]
        room_below = moved[j] - floor
        curvature = max(diagonal[i] + diagonal[j] - _TWO * row_i[j], _MIN_CURVATURE)
        step = min((gradient[i] - gradient[j]) / curvature, room_above, room_below)

        # A row that reaches its bound gets exactly that, without rounding.
        moved[i] += step
        if step == room_above:
            moved[i] = ceiling
        moved[j] -= step
        if step == room_below:
            moved[j] = floor

        rise[i] = _barrier(moved[i] < ceiling)
        fall[i] = _ZERO
        fall[j] = _barrier(moved[j] > floor)
        rise[j] = _ZERO
        n_steps += 1

    # Copy the result back, in double precision.
    for t in range(size):
        row = active[t]
        if moved[t] != beta[row]:
            add_row(fitted, K[row], moved[t] - beta[row])
            beta[row] = moved[t]
    return n_steps


# One problem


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
        # Each of these compiles to no branch, whose outcome the processor could not predict.
        top = max(top, gradient if beta[t] < upper[t] else -np.inf)
        bottom = min(bottom, gradient if beta[t] > lower[t] else np.inf)
    return top, bottom


@jit
def descend(dual: Dual, budget: int, scratch: Array) -> bool:
    """Improve ``beta`` in place for about ``budget`` steps. Return whether it is optimal."""
    _, target, lower, upper, beta, fitted = dual
    active = np.empty(len(beta), np.uint32)

    while budget > 0:
        top, bottom = gradient_range(dual)
        if top - bottom < TOLERANCE:
            return True

        # The active rows are those that have a partner to gain with.
        size = 0
        for t in range(len(beta)):
            gradient = target[t] - fitted[t]
            rises = (beta[t] < upper[t]) & (gradient >= bottom)
            falls = (beta[t] > lower[t]) & (gradient <= top)
            active[size] = t
            if rises | falls:
                size += 1

        max_steps = min(budget, 10 * size + 100)  # after which other rows may have become active
        center = (top + bottom) / 2
        budget -= 1 + _round(dual, active[:size], center, max_steps, scratch)
    return False


@jit
def intercept(dual: Dual) -> float:
    """Return the mean gradient of the free rows, or with none the middle of its optimal range."""
    _, target, lower, upper, beta, fitted = dual

    total = 0.0
    n_free = 0
    top = -np.inf
    bottom = np.inf
    for t in range(len(beta)):
        gradient = target[t] - fitted[t]
        slack = _NEAR_BOUND * min(upper[t] - lower[t], 1.0)
        rises = beta[t] < upper[t] - slack
        falls = beta[t] > lower[t] + slack
        if rises and falls:
            total += gradient
            n_free += 1
        elif rises:
            top = max(top, gradient)
        elif falls:
            bottom = min(bottom, gradient)

    if n_free > 0:
        return total / n_free
    if top == -np.inf:
        return bottom
    if bottom == np.inf:
        return top
    return (top + bottom) / 2


@jit
def project(dual: Dual) -> None:
    """Move ``beta`` into its box, then to a sum of 0, changing as few rows as it can."""
    K, target, lower, upper, beta, fitted = dual

    excess = 0.0
    for t in range(len(beta)):
        slack = _NEAR_BOUND * (upper[t] - lower[t])
        inside = beta[t]
        if beta[t] > upper[t] - slack:
            inside = upper[t]
        if beta[t] < lower[t] + slack:
            inside = lower[t]

        if abs(inside - beta[t]) > 1e-4 * slack:  # a smaller change is rounding error
            add_row(fitted, K[t], inside - beta[t])
        beta[t] = inside
        excess += inside

    while abs(excess) > _MAX_EXCESS:
        # Of the rows that can take up the excess, choose the one that loses least by it.
        sign = np.sign(excess)
        chosen = -1
        least_loss = np.inf
        for t in range(len(beta)):
            can_move = beta[t] > lower[t] if excess > 0 else beta[t] < upper[t]
            loss = sign * (target[t] - fitted[t])
            if can_move and loss < least_loss:
                chosen = t
                least_loss = loss

        wanted = beta[chosen] - excess
        inside = min(max(wanted, lower[chosen]), upper[chosen])
        add_row(fitted, K[chosen], inside - beta[chosen])

        excess = excess + inside - beta[chosen]
        beta[chosen] = inside
        if inside == wanted:
            break


# A path of SVMs with rising C


@jit
def follow_path(
    K: Array,
    labels: Array,
    weights: Array,
    path: Path,
    span: Span,
    budget: int,
    scratch: Array,
) -> tuple[int, bool]:
    """Solve the SVM for the positions ``range(*span)`` of the path, each from those before it.

    Return the next position, and whether the solver ran out of its budget there.
    """
    Cs, states, intercepts = path
    start, stop = span
    lower = np.empty(len(labels))
    upper = np.empty(len(labels))

    for k in range(start, stop):
        for t in range(len(labels)):
            bound = labels[t] * (Cs[k] * weights[t])
            lower[t] = min(bound, 0.0)
            upper[t] = max(bound, 0.0)

        _extrapolate(Cs, states, k)
        beta = states[k, 0]
        fitted = states[k, 1]
        dual = (K, labels, lower, upper, beta, fitted)
        project(dual)

        is_optimal = descend(dual, budget, scratch)
        intercepts[k] = intercept(dual)
        if not is_optimal:
            return k, True

        if not _reaches_bound(beta, Cs[k], weights):  # so no larger C changes anything
            _repeat_to_end(states, intercepts, k)
            return len(Cs), False

    return stop, False


@jit
def _extrapolate(Cs: Array, states: Array, k: int) -> None:
    """Guess state k. The path is piecewise linear, so the line through two solutions aims well."""
    last = states[k - 1]
    before = states[max(k - 2, 0)]

    reach = 0.0
    if k > 1:
        reach = min((Cs[k] - Cs[k - 1]) / (Cs[k - 1] - Cs[k - 2]), _MAX_REACH)

    beta = states[k, 0]
    fitted = states[k, 1]
    for t in range(len(beta)):
        beta[t] = last[0, t] + reach * (last[0, t] - before[0, t])
        fitted[t] = last[1, t] + reach * (last[1, t] - before[1, t])


@jit
def _reaches_bound(beta: Array, C: float, weights: Array) -> bool:
    for t in range(len(beta)):  # noqa: SIM110 (numba compiles no generator)
        if weights[t] > 0 and abs(beta[t]) >= C * weights[t]:
            return True
    return False


@jit
def _repeat_to_end(states: Array, intercepts: Array, k: int) -> None:
    for later in range(k + 1, len(states)):
        intercepts[later] = intercepts[k]
        for part in range(2):
            for t in range(states.shape[2]):
                states[later, part, t] = states[k, part, t]


# One class against another


@jit
def against_later_classes(
    a: int,
    K: Array,
    K_test: Array,
    rows: Array,
    weights: Array,
    starts: Array,
    Cs: Array,
    scores: Array,
) -> bool:
    """Solve the path of class ``a`` against each later class, on the rows of that pair alone.

    ``rows`` index the kernels and are sorted by class; each class begins at its entry in
    ``starts``. The (classes, C, test rows) ``scores`` are lowered to the pairs' decision values.
    Return whether every solve converged.
    """
    n_classes = len(starts) - 1
    n_positive = starts[a + 1] - starts[a]
    decisions = np.empty(K_test.shape[1])
    converged = True

    for b in range(a + 1, n_classes):
        size = n_positive + starts[b + 1] - starts[b]
        members = np.empty(size, np.uint32)
        labels = np.empty(size)
        costs = np.empty(size)
        for t in range(size):
            if t < n_positive:
                position = starts[a] + t
                labels[t] = 1.0
            else:
                position = starts[b] + t - n_positive
                labels[t] = -1.0
            members[t] = rows[position]
            costs[t] = weights[position]

        states = np.zeros((len(Cs), 2, size))
        intercepts = np.zeros(len(Cs))
        converged &= _solve_pair(K, members, labels, costs, (Cs, states, intercepts))

        for k in range(1, len(Cs)):
            beta = states[k, 0]
            if k == 1 or _differ(beta, states[k - 1, 0]):
                decisions[:] = 0
                for t in range(size):
                    if beta[t] != 0:
                        add_row(decisions, K_test[members[t]], beta[t])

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

    scratch = np.empty(size * (size + PADDING), np.float32)
    n_positions = len(path[0])
    # These are no literals, for which numba would compile the solver again.
    budget = np.int64(MAX_STEPS)
    k = np.int64(1)

    converged = True
    while k < n_positions:
        k, unfinished = follow_path(part, labels, weights, path, (k, n_positions), budget, scratch)
        if unfinished:
            converged = False
            k += 1
    return converged


@jit
def _differ(first: Array, second: Array) -> bool:
    for t in range(len(first)):  # noqa: SIM110 (numba compiles no generator)
        if first[t] != second[t]:
            return True
    return False


@jit
def _lower(scores: Array, decisions: Array, offset: float, sign: float) -> None:
    """Lower each score to ``sign * (decision + offset)``."""
    for t in range(len(scores)):
        scores[t] = at_most(sign * (decisions[t] + offset), scores[t])
