"""Sections as text for a terminal, and as HTML for a page or a notebook."""

from __future__ import annotations

import textwrap
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from typing import TYPE_CHECKING, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from pymoo_offpolicy.reports.labels import printable
from pymoo_offpolicy.trees.explanation import Explanation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WIDTH, BAR = 100, 5
# A report shortens a longer list of categories. Printing the policy gives it whole.
MOST_LABELS = 12


class Cell(NamedTuple):
    """An entry of a table. The page colours it by its `tone`, "better" or "worse".

    A `bar` is drawn with it, filled to that share.
    """

    text: str
    detail: str = ""
    tone: str = ""
    bar: float | None = None


@dataclass(frozen=True)
class Section:
    """A part of a report, in plain text; escaping is left to whatever renders it.

    An `answer` of a word or two leads the paragraphs.
    `statements` pair a subject with a sentence about it. The first row of `table` is its header.
    `draw` fills a figure, and is called only for HTML. `rules` follow their subjects' statements.
    """

    title: str
    paragraphs: Sequence[str] = ()
    statements: Sequence[tuple[str, str]] = ()
    table: Sequence[Sequence[Cell]] = ()
    draw: Callable[[Figure], object] | None = None
    answer: str = ""
    rules: Mapping[str, Explanation] = field(default_factory=dict)

    @property
    def has_text(self) -> bool:
        return bool(self.paragraphs or self.statements or self.table)


def text(sections: Sequence[Section]) -> str:
    blocks = []
    for section in sections:
        if not section.has_text:
            continue
        blocks.append(f"{section.title}\n{'-' * len(section.title)}")
        for index, paragraph in enumerate(section.paragraphs):
            lead = f"{section.answer} " if section.answer and not index else ""
            blocks[-1] += f"\n{_fill(lead + paragraph)}"
        for subject, sentence in section.statements:
            blocks[-1] += "\n" + _fill(f"  {subject}: {sentence}", hanging=4)
            if rule := section.rules.get(subject):
                for line in rule.tree.lines(rule.action_names, MOST_LABELS):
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
    return printable(f"{bar} {cell.text} {cell.detail}".strip())


def _align(table: Sequence[Sequence[Cell]]) -> str:
    rows = [[_entry(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(f"  {'   '.join(map(str.ljust, row, widths))}".rstrip() for row in rows)


def html(sections: Sequence[Section], *, page: bool) -> str:
    """A whole `page`, or a fragment whose styles reach nothing around it."""
    environment = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["most_labels"] = MOST_LABELS
    template = environment.get_template("page.html" if page else "sections.html")
    return template.render(sections=sections, png=_png)


def _png(draw: Callable[[Figure], object]) -> str:
    from matplotlib.figure import Figure

    figure, image = Figure(), BytesIO()
    draw(figure)
    figure.savefig(image, format="png", dpi=160, metadata={"Software": None})
    return b64encode(image.getvalue()).decode()
