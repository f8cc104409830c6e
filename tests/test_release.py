"""The compatibility promise, and the shape of the package.

``python -m tests.test_release`` rewrites the list of public names, and stores models of this
version unless they are stored already.
"""

import ast
import gzip
import inspect
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
import sklearn

import sidelearn
from tests.estimators import ALL, TAKE_UNLABELED, answers, fit, quick
from tests.helpers import make_problem

HERE = Path(__file__).parent
X, _, y = make_problem(24, 3)


def signature(function):
    found = inspect.signature(function)
    bare = [
        parameter.replace(annotation=parameter.empty) for parameter in found.parameters.values()
    ]
    return str(inspect.Signature(bare))


def public_interface():
    for module in (sidelearn, sidelearn.datasets, sidelearn.exceptions, sidelearn.model_selection):
        for name in sorted(module.__all__):
            item, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path + (
                signature(item) if callable(item) and module is not sidelearn.exceptions else ""
            )
            for member, value in inspect.getmembers(item) if inspect.isclass(item) else []:
                ours = str(getattr(getattr(value, "fget", value), "__module__", "")).startswith(
                    "sidelearn"
                )
                if ours and not member.startswith("_"):
                    yield f"{path}.{member}" + (signature(value) if callable(value) else "")


def test_public_names_and_signatures():
    assert list(public_interface()) == (HERE / "public_api.txt").read_text().splitlines()


def test_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[progress\]"'):
        sidelearn.TunedSVC(verbose=1).fit(X, y)


MAY_IMPORT = {"model_selection": {"lupi", "svm"}, "lupi": {"svm"}, "transductive": {"elm", "svm"}}


def test_imports_run_one_way_and_use_no_private_scikit_learn_module():
    root = Path(sidelearn.__file__).parent
    packages = {path.parent.name for path in root.glob("*/__init__.py")}
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        forbidden = packages - {path.parent.name} - MAY_IMPORT.get(path.parent.name, set())
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                top, *parts = [*node.module.split("."), *(alias.name for alias in node.names)]
                assert not (top == "sidelearn" and parts[0] in forbidden), path
                assert not (top == "sklearn" and any(part[0] == "_" for part in parts)), path


if __name__ == "__main__":
    (HERE / "public_api.txt").write_text("\n".join(public_interface()) + "\n")
    name = f"sidelearn-{sidelearn.__version__}-scikit-learn-{sklearn.__version__}.pickle.gz"
    if not (stored := HERE / "stored" / name).exists():
        partial = np.where(np.arange(24) < 12, y, np.nan)
        models = [fit(quick(c), X, partial if c in TAKE_UNLABELED else y) for c in ALL]
        stored.write_bytes(gzip.compress(pickle.dumps([(m, X, answers(m, X)) for m in models])))
