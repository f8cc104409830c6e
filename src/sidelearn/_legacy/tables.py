"""The migrations of `TableEncoder`, and of the objects that held one for their own use."""

from collections.abc import Callable

from sidelearn._legacy import readers
from sidelearn._meta.all_features import FeatureJoiner
from sidelearn._storage import State
from sidelearn.preprocessing._columns import Numbers
from sidelearn.preprocessing._dates import Dates, TimesOfDay
from sidelearn.preprocessing._encoder import TableEncoder
from sidelearn.preprocessing._table_encoding import TableEncoding
from sidelearn.preprocessing._text import Categories, Tags

_LENIENT_READERS: dict[type, type] = {
    Dates: readers.DatesByDateutil,
    TimesOfDay: readers.TimesByDateutil,
    Categories: readers.CategoriesInAnyCase,
    Tags: readers.TagsInAnyCase,
}

_ATTRIBUTES_OF_ENCODING = (
    "fullest_",
    "gap_shares_",
    "imputed_",
    "imputer_",
    "medians_",
    "n_missing_",
    "readers_",
    "reduction_",
    "target_encoding_",
    "titles_",
    "used_",
    "with_gaps_",
)


def _split_encoder(state: State) -> None:
    """The encoder itself held all that it had learned, and its readers were more lenient."""
    if "titles_" not in state:
        return

    for reader in state["readers_"] or []:
        reader.__class__ = _LENIENT_READERS.get(type(reader), type(reader))
        if type(reader) is Numbers:
            reader.__dict__.setdefault("format_", readers.NumberFormat())

    encoding = TableEncoding(state.get("name", "X"), fill=state.get("fill", True))
    for name in _ATTRIBUTES_OF_ENCODING:
        if name in state:
            setattr(encoding, name, state.pop(name))
    state["encoding_"] = encoding


def _unwrap_encoders(state: State) -> None:
    """They held a whole encoder, where they now hold its encoding."""
    for name in ("encoder", "priv_encoder"):
        if state.get(name) is not None:
            state[name] = state[name].encoding_


MIGRATIONS: dict[tuple[int, type], Callable[[State], None]] = {
    (4, TableEncoder): _split_encoder,
    (4, FeatureJoiner): _unwrap_encoders,
}
