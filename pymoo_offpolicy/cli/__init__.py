"""The command line, `pymoo-offpolicy`.

A command is a module with the texts of its help (`SUMMARY`, `USAGE`, `DESCRIPTION` and `EXAMPLE`),
and the functions `add_arguments(parser)` and `run(arguments)`. It imports the library only when it
runs, so that `--help` is immediate, and it reports bad input by raising `ValueError` or `OSError`.
"""

import argparse
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from io import TextIOWrapper
from pathlib import Path
from typing import NoReturn

from pymoo_offpolicy._util.files import local_path
from pymoo_offpolicy.cli import bench, export, learn, listing, predict

COMMANDS = {"learn": learn, "predict": predict, "export": export, "bench": bench, "list": listing}
PROGRAM = "pymoo-offpolicy"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see {self.prog} --help)")


def _say(kind: str, message: object) -> None:
    print(f"{PROGRAM}: {kind}:", *str(message).split(), file=sys.stderr)


def _refuse_urls(arguments: argparse.Namespace) -> None:
    for value in vars(arguments).values():
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, Path):
                local_path(each)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C, so that drafts are removed, unless they are ignored."""
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for each in signal.Signals:
                if each.name in ("SIGTERM", "SIGHUP") and signal.getsignal(each) != signal.SIG_IGN:
                    before = signal.signal(each, signal.default_int_handler)
                    undo.callback(signal.signal, each, before)
        yield


def add_commands(parser: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    """Add a subparser for each command, and return these by name."""
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        own = subparsers.add_parser(
            name,
            help=command.SUMMARY,
            usage=command.USAGE,
            description=command.DESCRIPTION,
            epilog=command.EXAMPLE,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        own.set_defaults(run=command.run)
        command.add_arguments(own)
    return subparsers.choices


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. An error is one line on standard error."""
    parser = _Parser(prog=PROGRAM, description="Learn policies for several objectives from logs.")
    add_commands(parser)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        arguments = parser.parse_args(argv)
        with warnings.catch_warnings(), _interruptible():
            once = cache(partial(_say, "warning"))
            warnings.showwarning = lambda message, *_, **__: once(str(message))
            _refuse_urls(arguments)
            status = arguments.run(arguments) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # A reader such as `head` has closed the pipe. Python would try to flush it again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, ModuleNotFoundError, argparse.ArgumentTypeError) as error:
        _say("error", error)
        return 2
    except MemoryError as error:
        _say("error", f"out of memory; allow more, or take fewer rows or columns. {error}")
        return 2
    except KeyboardInterrupt:
        print(f"{PROGRAM}: interrupted", file=sys.stderr)
        return 130
