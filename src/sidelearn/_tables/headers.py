"""Signs in the names of columns that a CSV file was read with the wrong options."""

import re

from sidelearn._checks.features import column_labels
from sidelearn._checks.numbers import is_number
from sidelearn._tables.columns import split_columns
from sidelearn._typing import Data

_NAMELESS = re.compile(r"Unnamed: \d+")  # as pandas calls a column whose heading is blank
_JOINED_NAMES = re.compile(r"[^;\t|]*([;\t|])[^;\t|]*\1.*")


def check_header(table: Data, name: str) -> None:
    titles = [str(title) for title in column_labels(table)]
    if len(titles) == 1 and (joined := _JOINED_NAMES.fullmatch(titles[0])):
        raise ValueError(
            f"{name} has the one column {titles[0]!r}, so its file seems to have another "
            f"separator. Read it with sep={joined[1]!r}."
        )
    nameless = [k for k, title in enumerate(titles) if _NAMELESS.fullmatch(title)]
    if not nameless:
        return
    columns = split_columns(table, name)
    firsts = [columns[k].values[0] for k in nameless if len(columns[k].values)]
    if len(firsts) >= len(titles) / 2 and all(map(_is_word, firsts)):
        raise ValueError(
            f"{name} has columns without a name, whose first cells are text such as {firsts[0]!r}. "
            "Its file seems to have a title above the header: read it with skiprows. Or name them."
        )


def _is_word(cell: object) -> bool:
    return isinstance(cell, str) and not is_number(cell)
