"""The public names, their documentation, and the layers of the package.

``python -m tests.project.test_release`` rewrites the list of public names, and stores models of
this version unless it is a release whose models are stored already.
"""

import ast
import inspect
import re
import sys
from collections import defaultdict
from dataclasses import is_dataclass
from pathlib import Path

import pytest

import sidelearn
from tests.estimators import ESTIMATORS
from tests.helpers import make_problem
from tests.storing import store_release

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


# Each folder or module may import those of the layers before its own.
LAYERS = [
    {"_typing", "_runtime", "_storage", "exceptions"},
    {"_solvers"},
    {"_validation"},
    {"_targets", "_splitting"},
    {"_base", "datasets"},
    {"preprocessing"},
    {"_meta"},
    {"_learners"},
    {"svm", "elm"},
    {"transductive"},
    {"lupi"},
    {"synergy"},
    {"model_selection", "two_stage"},
    {"_legacy"},
]


def test_imports_run_one_way_and_use_no_private_scikit_learn_module():
    root = Path(sidelearn.__file__).parent
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        folder = Path(path.relative_to(root).parts[0]).stem
        level = next(k for k, layer in enumerate(LAYERS) if folder in layer)
        forbidden = set().union(*LAYERS[level:]) - {folder}
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                top, *parts = [*node.module.split("."), *(alias.name for alias in node.names)]
                assert not (top == "sidelearn" and parts[0] in forbidden), path
                assert not (top == "sklearn" and any(part[0] == "_" for part in parts)), path


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_a_public_estimator_has_at_most_three_bases_of_ours(cls):
    ours = [base for base in cls.__mro__[1:] if base.__module__.startswith("sidelearn")]
    assert len(ours) <= 3


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def is_own_attribute(node):
    return ast.unparse(node.value) in ("self", "cls", "super()")


def declared_names(tree):
    """Yield the methods and attributes that a module's classes declare."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            if is_own_attribute(node):
                yield node.attr
        elif isinstance(node, ast.ClassDef):
            for member in node.body:
                if isinstance(member, ast.FunctionDef):
                    yield member.name
                elif isinstance(member, ast.Assign):
                    yield from map(ast.unparse, member.targets)
                elif isinstance(member, ast.AnnAssign):
                    yield ast.unparse(member.target)


def names_on_other_objects(tree):
    """Yield each attribute that a module reads or sets on an object other than ``self``."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and not is_own_attribute(node):
            yield node.attr
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr"):
            owner, name = node.args[:2]
            if isinstance(name, ast.Constant) and ast.unparse(owner) != "self":
                yield name.value


def test_no_package_uses_the_private_attributes_of_another():
    """`_legacy` may, since it rebuilds their state. So may a subclass, of what `_base` declares."""
    root = Path(sidelearn.__file__).parent
    declared_in = defaultdict(set)
    for name in ("_formats_", "_fitted_sparse_"):  # `record_columns` sets them on any estimator
        declared_in[name].add("_validation")

    uses = set()
    for path in root.rglob("*.py"):
        package = path.relative_to(root).parts[0]
        if package == "_legacy":
            continue

        tree = ast.parse(path.read_text("utf-8"))
        for name in declared_names(tree):
            declared_in[name].add(package)
        uses |= {(package, name) for name in names_on_other_objects(tree) if is_private(name)}

    above_base = set().union(*LAYERS[LAYERS.index({"_base", "datasets"}) :])
    foreign = set()
    for package, name in uses:
        owners = declared_in[name]
        is_hook = "_base" in owners and package in above_base
        if owners and package not in owners and not is_hook:
            foreign.add((package, name))
    assert foreign == set()


def documented_callables():
    for module in (sidelearn.datasets, sidelearn.model_selection):
        items = (getattr(module, name) for name in module.__all__)
        yield from (item for item in items if not is_dataclass(item))
    for cls in ESTIMATORS:
        yield cls
        methods = inspect.getmembers(cls, inspect.isfunction)
        yield from (
            m
            for name, m in methods
            if name[0] != "_" and "sidelearn" in m.__module__ and not name.endswith("_params")
        )


@pytest.mark.parametrize("item", list(documented_callables()), ids=lambda item: item.__qualname__)
def test_every_parameter_has_its_own_docstring_entry(item):
    section = inspect.getdoc(item).partition("Parameters\n----------\n")[2].split("\n\n")[0]
    expected = [name for name in inspect.signature(item).parameters if name != "self"]
    assert sorted(re.findall(r"^(\w+) : ", section, re.MULTILINE)) == sorted(expected)


if __name__ == "__main__":
    (HERE / "public_api.txt").write_text("\n".join(public_interface()) + "\n")
    store_release()
