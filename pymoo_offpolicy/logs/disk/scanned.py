"""Logs whose rows stay on disk."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

from pymoo_offpolicy._util import tasks
from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy.logs import sizing
from pymoo_offpolicy.logs.base import BaseLogs, Contents
from pymoo_offpolicy.logs.blocks import Block, BlockHandle, Result, Storage


class ScannedLogs(BaseLogs):
    """What `Logs.scan` gives: checked logs on disk, for `learn` and `evaluate`.

    They have the names, actions, bounds and encoding of `Logs`, but no array with a value for each
    row. `sample` and `map_blocks` give ordinary `Logs`.
    """

    on_disk = True
    _kind: type[BaseLogs]

    def __init__(self, contents: Contents, kind: type[BaseLogs]) -> None:
        """Hold `contents` on disk, whose blocks are to be loaded as instances of `kind`."""
        self._hold(contents)
        object.__setattr__(self, "_kind", kind)

    def _with(self, **changes: Any) -> Self:
        return type(self)(replace(self._contents, **changes), self._kind)

    def _in_memory(self, block: Block) -> Any:
        return self._kind._of(replace(self._contents, storage=Storage(), blocks=(block,)))

    @property
    def _block(self) -> Block:
        raise AttributeError(
            "scanned logs have no value for each row: their rows stay on disk, "
            "so take a sample() first"
        )

    @strict_keywords
    def map_blocks(self, function: Callable[[Any], Result]) -> list[Result]:
        """Call `function` on each block, as `Logs`, on the Dask client or else in threads."""
        apply = partial(self._with(blocks=())._apply, function)
        return tasks.run(apply, [(b,) for b in self._contents.blocks], "Going through the blocks")

    def _apply(self, function: Callable[[Any], Result], block: BlockHandle) -> Result:
        return function(self._in_memory(block.load()))

    @strict_keywords
    def sample(self, rows: int | None = None) -> Any:
        """Give `Logs` in memory: about so many `rows`, by default a million, drawn from all."""
        logs = super().sample(sizing.SAMPLE_ROWS if rows is None else rows)
        tasks.release_memory()
        return logs
