"""Results that print as aligned tables, and show as HTML tables in a notebook."""

from html import escape
from typing import TypeAlias

from sidelearn._storage import Stored

Table: TypeAlias = list[list[str]]  # its heading first

_NO_NUMBER = ("nan", "no variation")  # which stand in for one


class Report(Stored):
    """A result that gives `_tables` and `_conclusions`, and so can be shown."""

    def _tables(self) -> list[Table]:
        raise NotImplementedError

    def _conclusions(self) -> list[str]:
        return []

    def __repr__(self) -> str:
        lines = []
        for table in self._tables():
            columns = [_aligned(*column) for column in zip(*table, strict=True)]
            lines += ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
            lines.append("")
        return "\n".join(lines + self._conclusions()).rstrip()

    def _repr_html_(self) -> str:
        def row(tag: str, cells: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        tables = []
        for heading, *body in self._tables():
            tables += ["<table>", row("th", heading), *(row("td", c) for c in body), "</table>"]
        text = [f"<p>{escape(sentence)}</p>" for sentence in self._conclusions()]
        # The classes keep MathJax from reading dollar signs in column names as formulas.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(tables + text)}</div>'


def _aligned(heading: str, *cells: str) -> list[str]:
    """Pad a column: numbers to the right, and words to the left."""
    width = max(map(len, (heading, *cells)))
    has_words = any(cell[:1].isalpha() and cell not in _NO_NUMBER for cell in cells)
    return [cell.ljust(width) if has_words else cell.rjust(width) for cell in (heading, *cells)]
