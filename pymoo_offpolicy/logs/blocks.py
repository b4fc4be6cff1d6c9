"""A block of a log's rows, and the storage in memory that holds a log as a single block."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from pymoo_offpolicy.logs.propensities import pooled
from pymoo_offpolicy.logs.rows import Rows, RowsByLogger, selected
from pymoo_offpolicy.stats.clusters import Clusters

Result = TypeVar("Result")
Value = TypeVar("Value", covariant=True)

# The most rows in a block, and the most rows × (actions + features). Its work takes about 400 MB.
BLOCK_ROWS, BLOCK_CELLS = 2**19, 2**24


def count_blocks(rows: int, width: int) -> int:
    """Give the number of blocks for so many `rows`, with `width` numbers in each."""
    return -(-rows // min(BLOCK_ROWS, BLOCK_CELLS // width))


class Handle(Protocol[Value]):
    """Refers to a value in a `Storage`."""

    def load(self) -> Value: ...


class BlockHandle(Handle["Block"], Protocol):
    """Refers to a block, and knows its size and whether its propensities were estimated."""

    @property
    def size(self) -> int: ...

    @property
    def estimated(self) -> bool: ...

    def where(self, mask: np.ndarray) -> "BlockHandle":
        """Keep the rows where the n booleans are true."""


class Block:
    """Some rows of a log in memory, which keep its groups whole. It is its own `BlockHandle`.

    Attributes:
        rows: the rows of all loggers in turn, with their pooled propensities.
        by_logger: views of each logger's rows, with its own propensities.
    """

    def __init__(self, by_logger: RowsByLogger) -> None:
        parts = list(by_logger.values())
        propensities = pooled([p.propensities for p in parts], [p.actions for p in parts])
        self.rows = Rows.stack(parts, propensities=propensities)
        self.size, self.estimated = len(self.rows), propensities.estimated
        self.stops = np.cumsum([len(part) for part in parts])
        self.by_logger = {
            name: self.rows.take(slice(stop - len(own), stop), propensities=own.propensities)
            for (name, own), stop in zip(by_logger.items(), self.stops, strict=True)
        }

    @cached_property
    def clusters(self) -> Clusters:
        return self.rows.clusters()

    def load(self) -> "Block":
        return self

    def divided(self, values: np.ndarray) -> list[np.ndarray]:
        """Divide n values among the loggers."""
        return np.split(values, self.stops[:-1])

    def where(self, mask: np.ndarray) -> "Block":
        """Keep the rows where the n booleans are true."""
        return Block(selected(self.by_logger, self.divided(mask)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Block, (self.by_logger,)


class Held(NamedTuple, Generic[Result]):
    """The `Handle` of a value in memory."""

    value: Result

    def load(self) -> Result:
        return self.value


class Storage:
    """Where a log's rows are kept, and where the work on them runs.

    This class keeps them in memory and works in the calling thread. `disk.store.Scratch` keeps
    them in files and works through Dask. Nothing else differs between the two kinds of log.
    """

    on_disk = False

    def another(self) -> "Storage":
        """Give an empty storage of the same kind, for a new log."""
        return self

    def run(
        self, function: Callable[..., Result], calls: Sequence[tuple], stage: str
    ) -> list[Result]:
        """Give `function(*arguments)` for each of the `calls`. `stage` labels a progress bar."""
        return [function(*arguments) for arguments in calls]

    def put(self, *values: Result) -> Sequence[Handle[Result]]:
        """Keep the `values`, so that each can be loaded by itself."""
        return [Held(value) for value in values]

    def put_block(self, block: Block) -> BlockHandle:
        return block

    def discard(self, handles: Iterable[Any]) -> None:
        """Free the room of values that are no longer needed."""

    def count_blocks(self, rows: int, width: int) -> int:
        return 1

    def shuffled(
        self, pieces: Sequence[Handle[RowsByLogger]], count: int
    ) -> Sequence[Sequence[Handle[RowsByLogger]]]:
        """Give the parts of up to `count` blocks. A row's block is its key modulo `count`."""
        return [pieces]
