"""A compiled sigmoid. With numpy's exp it would take half the time of a prediction."""

from sidelearn._jit import jit
from sidelearn._typing import Array


@jit
def sigmoid(values: Array) -> None:
    """Apply ``1 / (1 + exp(-x))`` to a vector in place, to within a few rounding errors of 1.

    The [6/6] Padé approximant of exp(x / 8) is p / q, for p, q = even ± odd terms. That makes the
    sigmoid p^8 / (p^8 + q^8): one division and no call, which compilers vectorise.
    """
    real = values.dtype.type
    for t in range(len(values)):
        r = values[t] * real(0.125)
        r = r if r < real(5) else real(5)
        r = r if r > real(-5) else real(-5)
        s = r * r
        even = real(1) + s * (real(5 / 44) + s * (real(1 / 792) + s * real(1 / 665280)))
        odd = r * (real(1 / 2) + s * (real(1 / 66) + s * real(1 / 15840)))
        p, q = even + odd, even - odd
        for _ in range(3):
            p, q = p * p, q * q
        values[t] = p / (p + q)
