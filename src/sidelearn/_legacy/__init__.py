"""All that exists only to open the files of earlier releases.

Formats 1 to 4 are those of releases 0.1 to 0.4. `migrations` changes old states. `retired` and
`readers` hold the classes that no new fit makes.

Formats 1 to 3, and any skops file, name the private module that a class was in. So each private
module, whether it still exists or not, is made to find every stored class by its name.
"""

import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from sidelearn._legacy import migrations, survival
from sidelearn._storage import CLASSES, MIGRATIONS


def _find_class(name: str) -> Any:
    if name not in CLASSES:
        raise AttributeError(f"sidelearn stores no class named {name!r}")
    return CLASSES[name]


def _is_private(module: str) -> bool:
    return module.startswith("sidelearn.") and "._" in module and module.islower()


class _FormerModules(MetaPathFinder, Loader):
    """Supplies a private module of sidelearn that no other finder has found."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if _is_private(name) else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _find_class


def register() -> None:
    """Enter the old names and the migrations. Call it once all stored classes are imported."""
    CLASSES.update(migrations.OTHER_NAMES)
    MIGRATIONS.update(migrations.MIGRATIONS)
    MIGRATIONS.update(survival.MIGRATIONS)
    finder = _FormerModules()
    sys.meta_path.append(finder)
    for name in filter(_is_private, list(sys.modules)):
        finder.exec_module(sys.modules[name])
