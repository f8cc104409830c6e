"""Results that print as aligned tables, and show as HTML tables in a notebook."""

from collections.abc import Sequence
from html import escape
from typing import TypeAlias

from sidelearn._storage import Stored

Table: TypeAlias = list[list[str]]  # its heading first

_NO_NUMBER = ("nan", "no variation")  # words that stand in a column of numbers


class Report(Stored):
    """A result that gives `_tables` and `_conclusions`, and so can be shown."""

    def _tables(self) -> list[Table]:
        raise NotImplementedError

    def _conclusions(self) -> list[str]:
        """Return the sentences that follow the tables."""
        return []

    def __repr__(self) -> str:
        paragraphs = [_as_text(table) for table in self._tables()]
        paragraphs.append("\n".join(self._conclusions()))
        return "\n\n".join(paragraphs).rstrip()

    def _repr_html_(self) -> str:
        tables = [_as_html(table) for table in self._tables()]
        sentences = [f"<p>{escape(sentence)}</p>" for sentence in self._conclusions()]
        body = "".join(tables + sentences)

        # The classes keep MathJax from reading dollar signs in column names as formulas.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _as_text(table: Table) -> str:
    columns = [_aligned(column) for column in zip(*table, strict=True)]
    lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
    return "\n".join(lines)


def _aligned(column: Sequence[str]) -> list[str]:
    """Pad a column, whose heading is first: numbers to the right, and words to the left."""
    width = max(len(cell) for cell in column)
    has_words = any(cell[:1].isalpha() and cell not in _NO_NUMBER for cell in column[1:])

    if has_words:
        return [cell.ljust(width) for cell in column]
    return [cell.rjust(width) for cell in column]


def _as_html(table: Table) -> str:
    heading, *body = table
    rows = [_html_row("th", heading)]
    rows += [_html_row("td", cells) for cells in body]
    return "<table>" + "".join(rows) + "</table>"


def _html_row(tag: str, cells: list[str]) -> str:
    tagged = [f"<{tag}>{escape(cell)}</{tag}>" for cell in cells]
    return "<tr>" + "".join(tagged) + "</tr>"
