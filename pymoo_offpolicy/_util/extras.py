"""Importing optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """If an import within this context fails, name the `extra` to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = (
            f"this needs {error.name}, which comes with pymoo-offpolicy[{extra}]: "
            f"in the project's folder, run pip install '.[{extra}]'"
        )
        raise ModuleNotFoundError(advice, name=error.name) from error
