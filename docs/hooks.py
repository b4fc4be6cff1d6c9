"""What the manual's reference needs while MkDocs builds it."""

import re
from argparse import ArgumentParser
from importlib import import_module
from typing import Any

import griffe

from pymoo_offpolicy import cli


class FenceDoctests(griffe.Extension):
    """Shows a docstring's examples as code, where Markdown would take `>>>` for a quotation."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if docstring := obj.docstring:
            docstring.value = re.sub(r"(?m)^>>>.*(\n.+)*", r"```pycon\n\g<0>\n```", docstring.value)


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Write each command's own help in place of a marker."""
    commands = ArgumentParser(prog=cli.PROGRAM).add_subparsers()
    for module in cli.COMMANDS:
        import_module(f"{cli.__name__}.{module}").add_parser(commands)
    sections = [
        f"## {name}\n\n```text\n{parser.format_help()}```\n"
        for name, parser in commands.choices.items()
    ]
    return markdown.replace("<!-- commands -->", "\n".join(sections))
