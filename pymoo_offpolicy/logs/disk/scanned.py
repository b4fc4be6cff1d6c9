"""Logs whose rows stay on disk."""

import errno
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pymoo_offpolicy._util import memory, tasks
from pymoo_offpolicy._util.arguments import strict_keywords, whole
from pymoo_offpolicy.logs import checks, merging
from pymoo_offpolicy.logs.disk import store
from pymoo_offpolicy.logs.disk.blocks import Builder
from pymoo_offpolicy.logs.disk.sources import Source, copied
from pymoo_offpolicy.logs.disk.survey import surveyed
from pymoo_offpolicy.logs.rows import Result, Rows
from pymoo_offpolicy.logs.sizing import SAMPLE_ROWS
from pymoo_offpolicy.logs.splitting import Cut, held_out
from pymoo_offpolicy.logs.stacking import stacked
from pymoo_offpolicy.stats.clusters import Clusters
from pymoo_offpolicy.tables.provenance import Provenance

# What all blocks have in common.
_SHARED = (
    *("names", "maximize", "encoding", "action_features", "truth", "provenance"),
    *("_action_names", "_costs", "_bounds", "_dated", "_available_columns"),
)


class _Block(NamedTuple):
    """So many `rows` of a file: those that are left by each of the `steps`."""

    path: Path
    rows: int
    steps: tuple[Callable[[Rows], np.ndarray], ...] = ()


@dataclass(frozen=True)
class _Settled:
    """What was known only after all blocks were written. `provenance` is by logger, or of all."""

    bounds: dict[str, tuple[float, float]]
    provenance: Mapping[str | None, Provenance]

    def load(self, block: _Block) -> Any:
        logs = store.load(block.path)
        for step in block.steps:
            logs = logs._take(step(logs))
        loggers = tuple(
            each._replace(provenance=self.provenance.get(each.name, self.provenance[None]))
            for each in logs._loggers
        )
        vars(logs).update(_bounds=self.bounds, provenance=self.provenance[None], _loggers=loggers)
        return logs

    def apply(self, function: Callable[[Any], Result], block: _Block) -> Result:
        return function(self.load(block))


class ScannedLogs(Rows):
    """What `Logs.scan` gives: checked logs on disk, for `learn` and `evaluate`.

    They have the names, actions, bounds and encoding of `Logs`, but no array with a value for each
    row. `sample` and `map_blocks` give ordinary `Logs`.
    """

    on_disk = True
    _blocks: list[_Block]
    _settled: _Settled
    _scratch: store.Scratch
    _sources: list[Source]  # none for the side of a split
    _estimated: bool

    @classmethod
    def of(
        cls, kind: Any, sources: Sequence[Source], scratch: str | PathLike[str] | None
    ) -> "ScannedLogs":
        """Read, check and shuffle the `sources` into blocks of the class `kind`."""
        folder = store.Scratch(scratch)
        try:
            pieces = copied(sources, folder.path)
            layout, encoding = surveyed(sources, pieces)
            built, provenance = Builder(kind, layout, encoding, folder.path).build(pieces)
            blocks = [_Block(each.path, each.rows) for each in built]
            first = _Settled({}, provenance).load(blocks[0])
            merging.refuse_shared_rows(first)
            values = pd.DataFrame(np.vstack([each.values for each in built]), columns=first.names)
            bounds = _bounds(layout.loggers, values, first)
        except BaseException as error:
            folder.remove()
            if isinstance(error, OSError) and error.errno == errno.ENOSPC:
                raise ValueError(
                    f"scratch: {folder.path.parent} has no room for a copy of the logs; "
                    "give a folder on a larger disk"
                ) from error
            raise
        actions = {each.source: each.options["action_names"] for each in layout.loggers}
        sources = [
            replace(
                each,
                options=each.options | {"action_names": actions[k]},
                digests=provenance.get(each.name, provenance[None]).within,
            )
            for k, each in enumerate(sources)
        ]
        return cls._made(blocks, _Settled(bounds, provenance), folder, sources)

    @classmethod
    def joining(cls, kind: Any, parts: Mapping[str, Any]) -> "ScannedLogs":
        """Scan the sources of several loggers again, as one log."""
        if not all(isinstance(part, cls) and part._sources for part in parts.values()):
            raise ValueError(
                "parts: scanned logs join only others that come straight from Logs.scan; "
                "scan all of them, and split afterwards"
            )
        merging.check_alike(parts)
        sources = [
            replace(each, name=f"{name}, {each.name}" if len(part._sources) > 1 else name)
            for name, part in parts.items()
            for each in part._sources
        ]
        return cls.of(kind, sources, list(parts.values())[-1]._scratch.parent)

    @classmethod
    def _made(
        cls, blocks: list[_Block], settled: _Settled, scratch: store.Scratch, sources: Sequence[Any]
    ) -> Self:
        first, logs = settled.load(blocks[0]), object.__new__(cls)
        vars(logs).update({name: getattr(first, name) for name in _SHARED})
        vars(logs).update(_blocks=blocks, _settled=settled, _scratch=scratch, _sources=sources)
        vars(logs).update(_estimated=first.propensities_estimated)
        return logs

    @property
    def propensities_estimated(self) -> bool:
        return self._estimated

    def check_propensities(self) -> None:
        """They were checked in the scan."""

    def map_blocks(self, function: Callable[[Any], Result]) -> list[Result]:
        """Call `function` on each block, as `Logs`, on the Dask client or else in threads."""
        calls = [(block,) for block in self._blocks]
        return tasks.run(partial(self._settled.apply, function), calls, "Going through the blocks")

    @strict_keywords
    def split(self, holdout: float = 0.3, seed: Any = None) -> tuple[Self, Self]:
        """Split as `Logs` do. The first block, a fair sample, says from what time to hold out."""
        rng, first = np.random.default_rng(seed), self._settled.load(self._blocks[0])
        held = held_out(units := Clusters(len(first), first.groups), first.times, holdout, rng)
        cut, seeds = Cut.of(units, first.times, held), rng.integers(2**63, size=len(self._blocks))
        rules = [partial(_given, held), *(partial(_held, cut, each) for each in seeds[1:])]
        calls = list(zip(rules, self._blocks, strict=True))
        counts = tasks.run(partial(_count, self._settled), calls, "Splitting")

        def side(example: Rows, tested: bool) -> Any:
            blocks = [
                _Block(block.path, rows, (*block.steps, partial(_side, rule, tested)))
                for (rule, block), count in zip(calls, counts, strict=True)
                if (rows := count if tested else block.rows - count)
            ]
            own = {each.name: each.provenance for each in example._loggers}
            provenance = dict.fromkeys([None, *self._settled.provenance], example.provenance) | own
            settled = replace(self._settled, provenance=provenance)
            return self._made(blocks, settled, self._scratch, ())

        train, test = first._sides(held)
        return side(train, False), side(test, True)

    @strict_keywords
    def sample(self, rows: int | None = None) -> Any:
        """Give `Logs` in memory: about so many `rows`, by default a million, drawn from all."""
        wanted, blocks = whole("rows", SAMPLE_ROWS if rows is None else rows), []
        for block in self._blocks:
            blocks.append(self._settled.load(block).sample(wanted))
            if (wanted := wanted - block.rows) <= 0:
                break
        logs = stacked(blocks, [name for name in self._settled.provenance if name is not None])
        del blocks
        memory.release()
        return logs

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise AttributeError(
            f"scanned logs have no {name!r}: their rows stay on disk, so take a sample() first"
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def __len__(self) -> int:
        return sum(block.rows for block in self._blocks)


def _bounds(loggers: Sequence[Any], values: pd.DataFrame, first: Rows) -> dict[str, Any]:
    """Give the ranges of the whole log, from each block's first few `values` and its extremes."""
    given = [each.options["bounds"] or {} for each in loggers]
    widest = {}
    for name in {name for each in given for name in each}:
        ends = [end for each in given for end in each.get(name, ())]
        if all(name in each for each in given) or values[name].between(min(ends), max(ends)).all():
            widest[name] = min(ends), max(ends)
    return checks.bounds(widest, values, first.cost_terms)


def _given(held: np.ndarray, logs: Rows) -> np.ndarray:
    return held


def _held(cut: Cut, seed: int, logs: Rows) -> np.ndarray:
    return cut.held(Clusters(len(logs), logs.groups), logs.times, seed)


def _side(rule: Callable[[Rows], np.ndarray], tested: bool, logs: Rows) -> np.ndarray:
    return rule(logs) == tested


def _count(settled: _Settled, rule: Callable[[Rows], np.ndarray], block: _Block) -> int:
    return int(rule(settled.load(block)).sum())
