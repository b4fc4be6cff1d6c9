"""What the manual's reference needs while MkDocs builds it."""

import re
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import griffe

import pymoo_offpolicy
from pymoo_offpolicy import cli


class FenceDoctests(griffe.Extension):
    """Shows a docstring's examples as code, where Markdown would take `>>>` for a quotation."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if docstring := obj.docstring:
            docstring.value = re.sub(r"(?m)^>>>.*(\n.+)*", r"```pycon\n\g<0>\n```", docstring.value)


def commands() -> str:
    """Each command's own help."""
    parsers = cli.add_commands(ArgumentParser(prog=cli.PROGRAM))
    return "\n".join(
        f"## {name}\n\n```text\n{parser.format_help()}```\n" for name, parser in parsers.items()
    )


def other_names() -> str:
    """The public names that no page lists. They are parts, whose methods only the library calls."""
    pages = (Path(__file__).parent / "reference").glob("*.md")
    listed = {line for page in pages for line in page.read_text("utf-8").splitlines()}
    names = sorted(pymoo_offpolicy.__all__, key=str.lower)
    entries = [f"::: pymoo_offpolicy.{name}" for name in names]
    options = "\n    options: {members: false, inherited_members: false}\n"
    return "\n".join(entry + options for entry in entries if entry not in listed)


def on_page_markdown(markdown: str, **_: Any) -> str:
    """MkDocs' hook: fill in a page's markers."""
    return markdown.replace("<!-- commands -->", commands()).replace(
        "<!-- other names -->", other_names()
    )
