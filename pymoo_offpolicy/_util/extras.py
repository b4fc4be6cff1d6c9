"""Importing what only an extra installs."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Say what to install if an import fails."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f"this needs {error.name}: pip install 'pymoo-offpolicy[{extra}]'"
        raise ModuleNotFoundError(advice, name=error.name) from error
