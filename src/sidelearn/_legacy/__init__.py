"""All that exists only to open the files of earlier releases.

Formats 1 to 4 are those of releases 0.1 to 0.4. `former_names` says where their classes were,
`migrations` and `survival` change old states, and `retired` and `readers` hold the classes that no
new fit makes.
"""

import sys
from types import ModuleType

from sidelearn._legacy import migrations, survival, svm, tables, two_stage
from sidelearn._legacy.former_names import FORMER_CLASSES
from sidelearn._storage import CLASSES, MIGRATIONS
from sidelearn.preprocessing._text import fold_text


def register() -> None:
    """Enter the old names and the migrations. Call it once all stored classes are imported."""
    CLASSES.update(migrations.OTHER_NAMES)
    MIGRATIONS.update(migrations.MIGRATIONS)
    MIGRATIONS.update(survival.MIGRATIONS)
    MIGRATIONS.update(tables.MIGRATIONS)
    MIGRATIONS.update(svm.MIGRATIONS)
    MIGRATIONS.update(two_stage.MIGRATIONS)

    for module, names in FORMER_CLASSES.items():
        for name in names:
            _provide(f"sidelearn.{module}", name, CLASSES[name])
    # The vectorizer of a column of free text holds this function.
    _provide("sidelearn._data.text", "fold_text", fold_text)


def _provide(module: str, name: str, value: object) -> None:
    """Make a name importable from a module, which is created if it is gone."""
    found = _module(module)
    if not hasattr(found, name):
        setattr(found, name, value)


def _module(name: str) -> ModuleType:
    if name not in sys.modules:
        _module(name.rpartition(".")[0])
        sys.modules[name] = ModuleType(name)
    return sys.modules[name]
