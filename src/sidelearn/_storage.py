"""How fitted models and results are stored, so that they open whatever the package's layout is.

A stored class is identified by its name alone, and a stored object carries its format's number.
Moving a class therefore needs nothing. Renaming it, or changing its attributes, needs an entry in
`sidelearn._legacy`. Pickles name this module and its function `new`, so those two must stay.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, SupportsIndex, TypeAlias, TypeVar, dataclass_transform

from sklearn.base import BaseEstimator

State: TypeAlias = dict[str, Any]
Class = TypeVar("Class", bound=type)

FORMAT = 5
_FORMAT_KEY = "_sidelearn_format"  # absent in format 1, and in results before format 4

CLASSES: dict[str, Any] = {}  # by each name under which they have been stored
# By format and class, the change that brings a stored state to the next format.
MIGRATIONS: dict[tuple[int, type], Callable[[State], None]] = {}


def new(name: str) -> Any:
    """Return an empty instance of a stored class, for pickle to fill."""
    if name not in CLASSES:
        raise ValueError(f"This file holds a {name}, from a later release. Upgrade sidelearn.")
    return CLASSES[name].__new__(CLASSES[name])


def register(cls: Class) -> Class:
    """Let a class be found by its name. Named tuples, which can have no base, call this."""
    CLASSES[cls.__name__] = cls
    return cls


@dataclass_transform(eq_default=False)
def with_parameters(cls: Class) -> Class:
    """Give a class the ``__init__`` that stores its annotated parameters, as for a dataclass.

    The class is no dataclass afterwards, since Dask would then take two estimators with equal
    parameters for one, however they were fitted.
    """
    dataclass(repr=False, eq=False)(cls)
    delattr(cls, "__dataclass_fields__")
    return cls


class Stored:
    """Base of every class that a stored model or result can hold."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("sidelearn."):
            register(cls)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        name = type(self).__name__
        if CLASSES.get(name) is not type(self):  # a user's subclass
            return super().__reduce_ex__(protocol)
        return new, (name,), self.__getstate__()

    def __getstate__(self) -> State:
        return vars(self) | {_FORMAT_KEY: FORMAT}

    def __setstate__(self, stored: State) -> None:
        state = dict(stored)
        version = state.pop(_FORMAT_KEY, 1)
        if version > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {version}, and this release "
                f"reads up to format {FORMAT}. Upgrade sidelearn."
            )
        for step in range(version, FORMAT):
            for cls in type(self).__mro__:
                if migrate := MIGRATIONS.get((step, cls)):
                    migrate(state)
        self.__dict__.update(state)


class Part(Stored, BaseEstimator):
    """A stored object with parameters, such as a scaler. One added later takes its default."""

    def __setstate__(self, stored: State) -> None:
        parameters = inspect.signature(type(self)).parameters.values()
        self.__dict__.update({p.name: p.default for p in parameters if p.default is not p.empty})
        super().__setstate__(stored)
