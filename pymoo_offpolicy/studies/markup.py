"""Tables of text as plain text, Markdown and LaTeX. Labels are escaped, so they stay text."""

import html
import re
from collections.abc import Callable
from typing import NamedTuple

from pymoo_offpolicy.reports.labels import printable

LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # At the start of a row, these would be read as arguments of the preceding line break.
    | {"[": "{[}", "*": "{*}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"±": r"$\pm$", "†": r"$^\dagger$"}
)


class TextTable(NamedTuple):
    """A caption and rows of text, of which the first is the header.

    Attributes:
        bold: The (row, column) positions of the cells to emphasise.
    """

    caption: str
    rows: list[list[str]]
    bold: frozenset[tuple[int, int]] = frozenset()

    def to_text(self) -> str:
        """Return the caption and the rows in aligned columns."""
        rows = self._cells(str, "{}")
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([printable(self.caption), *lines])

    def to_markdown(self) -> str:
        """Return the caption as a paragraph, followed by a pipe table."""
        header, *body = (f"| {' | '.join(row)} |" for row in self._cells(_markdown, "**{}**"))
        rule = "|---" * len(self.rows[0]) + "|"
        return "\n".join([_markdown(printable(self.caption)), "", header, rule, *body])

    def to_latex(self) -> str:
        """Return a `table` environment, which needs the packages booktabs and graphicx."""
        header, *body = (" & ".join(row) + r" \\" for row in self._cells(_latex, r"\textbf{{{}}}"))
        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_latex(printable(self.caption))}}}",
            # A table that is wider than the text is scaled down to fit.
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{'l' * len(self.rows[0])}}}",
            *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table}",
        ]
        return "\n".join(lines)

    def _cells(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        return [
            [
                (bold if (i, j) in self.bold else "{}").format(escape(printable(cell)))
                for j, cell in enumerate(row)
            ]
            for i, row in enumerate(self.rows)
        ]


def _markdown(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]|]", r"\\\g<0>", html.escape(text, quote=False))
    # Not every dialect of Markdown lets a backslash escape these two.
    return escaped.replace("$", "&#36;").replace("~", "&#126;")


def _latex(text: str) -> str:
    return text.translate(LATEX_ESCAPES)
