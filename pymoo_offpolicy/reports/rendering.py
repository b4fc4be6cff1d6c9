"""Sections as text for a terminal, and as HTML for a page or a notebook."""

from __future__ import annotations

import textwrap
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import TYPE_CHECKING, NamedTuple

from pymoo_offpolicy.reports.labels import printable
from pymoo_offpolicy.trees.explanation import Explanation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WIDTH, BAR = 100, 5
# A report shortens a longer list of categories. Printing the policy gives it whole.
MOST_LABELS = 12


class Cell(NamedTuple):
    """An entry of a table. The page colours it if its `verdict` is "better" or "worse".

    A `bar` is drawn with it, filled to that share. A `span` is drawn on the page as a row of a
    forest plot: it holds the positions, in percent, of 0, an estimate and its two bounds.
    """

    text: str
    detail: str = ""
    verdict: str = ""
    bar: float | None = None
    span: tuple[float, ...] = ()

    def __str__(self) -> str:
        return f"{self.text} {self.detail}".strip()


class Statement(NamedTuple):
    """Some sentences about a subject, which may introduce a policy's `rule`."""

    subject: str
    text: str
    rule: Explanation | None = None

    @property
    def rule_lines(self) -> list[str]:
        return self.rule.tree.lines(self.rule.action_names, MOST_LABELS) if self.rule else []


@dataclass(frozen=True)
class Section:
    """A part of a report, in plain text. Escaping is left to whatever renders it.

    Attributes:
        answer: a few words that lead the first paragraph.
        table: its first row is the header.
        draw, chart: fill a matplotlib figure, and lay out the main chart. Only HTML calls them.
        folded: whether a page hides the section until the reader opens it.
    """

    title: str
    paragraphs: Sequence[str] = ()
    statements: Sequence[Statement] = ()
    table: Sequence[Sequence[Cell]] = ()
    draw: Callable[[Figure], object] | None = None
    chart: Callable[[], object] | None = None
    answer: str = ""
    folded: bool = False

    @property
    def has_text(self) -> bool:
        return bool(self.paragraphs or self.statements or self.table)


def text(sections: Sequence[Section]) -> str:
    """Render the sections for a terminal."""
    blocks = []
    for section in sections:
        if not section.has_text:
            continue
        blocks.append(f"{section.title}\n{'-' * len(section.title)}")
        for index, paragraph in enumerate(section.paragraphs):
            lead = f"{section.answer} " if section.answer and not index else ""
            blocks[-1] += f"\n{_fill(lead + paragraph)}"
        for statement in section.statements:
            blocks[-1] += "\n" + _fill(f"  {statement.subject}: {statement.text}", hanging=4)
            for line in statement.rule_lines:
                depth = len(line) - len(line.lstrip())
                blocks[-1] += "\n" + _fill(f"      {line}", hanging=depth + 14)
        if section.table:
            gap = "\n\n" if section.paragraphs or section.statements else "\n"
            blocks[-1] += gap + _align(section.table)
    return "\n\n".join(blocks)


def _fill(paragraph: str, hanging: int = 0) -> str:
    indent = " " * hanging
    return textwrap.fill(
        printable(paragraph), WIDTH, subsequent_indent=indent, break_on_hyphens=False
    )


def _entry(cell: Cell) -> str:
    bar = "" if cell.bar is None else ("#" * round(BAR * cell.bar)).ljust(BAR, ".")
    return printable(f"{bar} {cell}".strip())


def _align(table: Sequence[Sequence[Cell]]) -> str:
    rows = [[_entry(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(f"  {'   '.join(map(str.ljust, row, widths))}".rstrip() for row in rows)


def html(sections: Sequence[Section], *, page: bool) -> str:
    """Render a whole `page`, or a fragment whose styles affect nothing around it."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["printable"] = printable
    template = environment.get_template("page.html" if page else "sections.html")
    return template.render(sections=sections, png=_png)


def _png(draw: Callable[[Figure], object]) -> str:
    from matplotlib.figure import Figure

    figure, image = Figure(), BytesIO()
    draw(figure)
    figure.savefig(image, format="png", dpi=160, metadata={"Software": None})
    return b64encode(image.getvalue()).decode()
