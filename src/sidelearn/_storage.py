"""How fitted models and results are stored, so that they open whatever the package's layout is.

A stored class is identified by its name alone, and a stored object carries its format's number.
Moving a class therefore needs nothing. Renaming it, or changing its attributes, needs an entry in
`sidelearn._legacy`. Pickles name this module and its function `new`, so those two must stay.
"""

import inspect
from collections.abc import Callable
from typing import Any, SupportsIndex, TypeAlias, TypeVar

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


def register_own(cls: type) -> None:
    """Register a subclass, unless it is the user's."""
    if cls.__module__.startswith("sidelearn."):
        register(cls)


def is_registered(cls: type) -> bool:
    return CLASSES.get(cls.__name__) is cls


def current_state(instance: object) -> State:
    """Return the attributes to store, with the number of this format."""
    return instance.__dict__ | {_FORMAT_KEY: FORMAT}


def migrated_state(cls: type, stored: State) -> State:
    """Return the attributes of a stored object, brought to this release's format."""
    state = dict(stored)
    version = state.pop(_FORMAT_KEY, 1)
    if version > FORMAT:
        raise ValueError(
            f"This {cls.__name__} was stored in format {version}, and this release reads up to "
            f"format {FORMAT}. Upgrade sidelearn."
        )

    for step in range(version, FORMAT):
        for base in cls.__mro__:
            if (step, base) in MIGRATIONS:
                MIGRATIONS[step, base](state)
    return state


class Stored:
    """Base of the plain classes that a stored model or result can hold."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        register_own(cls)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if not is_registered(type(self)):
            return super().__reduce_ex__(protocol)
        return new, (type(self).__name__,), self.__getstate__()

    def __getstate__(self) -> State:
        return current_state(self)

    def __setstate__(self, stored: State) -> None:
        self.__dict__.update(migrated_state(type(self), stored))


class Part(Stored, BaseEstimator):
    """A stored object with parameters, such as a scaler."""

    def __setstate__(self, stored: State) -> None:
        self.__dict__.update(default_parameters(type(self)))
        super().__setstate__(stored)


def default_parameters(cls: type) -> State:
    """Return the values that parameters take which were added after an object was stored."""
    parameters = inspect.signature(cls).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}
