"""A type checker catches a misspelled parameter or option in a user's program."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import sidelearn

HEADER = """\
from sklearn.linear_model import Ridge
from sidelearn import KTLUPIClassifier, SKTLUPIRegressor, TELMClassifier
"""
RIGHT = [
    'KTLUPIClassifier(regressor="linear", guards=False)',
    "KTLUPIClassifier(Ridge(), C=[1, 10]).fit([[0]], [0], X_priv=[[0]]).predict([[0]])",
    'SKTLUPIRegressor(combiner="median").fit([[0]], [0], X_priv=[[0]]).folds_',
    "SKTLUPIRegressor(combiner=lambda predictions: predictions.max(axis=0))",
    'TELMClassifier(solver="genetic")',
]
WRONG = [
    'KTLUPIClassifier(regresor="linear")',
    'KTLUPIClassifier(regressor="rigde")',
    'SKTLUPIRegressor(combiner="vote")',
    'TELMClassifier(solver="genetik")',
    # The decorators of these methods keep their signatures.
    "KTLUPIClassifier().fit([[0]], [0], X_privileged=[[0]])",
    "KTLUPIClassifier().predict([[0]], X_priv=[[0]])",
]


@pytest.mark.slow
def test_mypy_rejects_exactly_the_wrong_calls(tmp_path):
    pytest.importorskip("mypy")
    lines = [*HEADER.splitlines(), *RIGHT, *WRONG]
    (tmp_path / "program.py").write_text("\n".join(lines))
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\n"
        "ignore_missing_imports = True\n"
        "follow_imports = silent\n"
        f"mypy_path = {Path(sidelearn.__file__).parents[1]}\n"
    )

    result = subprocess.run(
        [sys.executable, "-m", "mypy", "program.py"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    numbers = re.findall(r"^program\.py:(\d+): error", result.stdout, re.MULTILINE)
    rejected = {lines[int(number) - 1] for number in numbers}
    assert rejected == set(WRONG), result.stdout + result.stderr
