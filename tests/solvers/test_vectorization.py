import platform
import re

import numba
import numpy as np
import pytest

from sidelearn._solvers import smo as _smo
from sidelearn._solvers.compiled import gaussian, sigmoid

SINGLE, MASK = np.zeros(64, np.float32), np.int32(63)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 assembly")
@pytest.mark.parametrize(
    ("loop", "arguments", "packed_instruction"),
    [
        (
            _smo._step_and_pick_rising,
            (SINGLE, SINGLE, SINGLE, np.float32(0), SINGLE, MASK),
            "pmaxsd",
        ),
        (_smo._pick_falling, (SINGLE, SINGLE, SINGLE, 0, SINGLE, MASK), "divps"),
        (_smo.add_row, (np.zeros(64), SINGLE, 0.0), "cvtps2pd"),
        (gaussian, (np.zeros((1, 64)), np.zeros(1), np.zeros(64), -45.0), "divpd"),
        (sigmoid, (np.zeros(64),), "divpd"),
    ],
)
def test_inner_loops_compile_to_vector_instructions(loop, arguments, packed_instruction):
    fresh = numba.jit(**loop.targetoptions)(loop.py_func)  # cached code cannot be inspected
    fresh(*arguments)
    assert re.search(packed_instruction, fresh.inspect_asm(fresh.signatures[0]))
