"""From surveyed pieces to checked blocks, each of them ordinary `Logs`."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymoo_offpolicy._util.tasks import run
from pymoo_offpolicy.logs import checks, digests, frames, merging, splitting
from pymoo_offpolicy.logs.audit import headings
from pymoo_offpolicy.logs.disk import store
from pymoo_offpolicy.logs.disk.sources import ROW, Piece, used
from pymoo_offpolicy.logs.disk.survey import Layout, Logger
from pymoo_offpolicy.logs.rows import Rows
from pymoo_offpolicy.tables.cells import rows_at
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.frames import column
from pymoo_offpolicy.tables.labels import several
from pymoo_offpolicy.tables.parts import joined
from pymoo_offpolicy.tables.provenance import Provenance

LOGGER = "\0logger"
OVERFLOW = 3  # A block that large groups make so many times too long does not fit a worker.


class Built(NamedTuple):
    """A block's file and size, some `values` of each objective, and its `column_sums`."""

    path: Path
    rows: int
    values: np.ndarray
    sums: dict[str | None, np.ndarray]


@dataclass(frozen=True)
class Builder:
    """Makes blocks of the class `kind`, which is `Logs`."""

    kind: Any
    layout: Layout
    encoding: Encoding
    folder: Path

    def build(self, pieces: Sequence[Piece]) -> tuple[list[Built], dict[str | None, Provenance]]:
        """Give the blocks, and the provenance of each logger's rows and, under None, of all."""
        loggers = self.layout.loggers
        count = self._count(sum(each.rows for each in loggers), self.encoding.width)
        calls: list[tuple] = [
            (*each, count) for each in zip(pieces, self.layout.starts, strict=True)
        ]
        files, samples, sizes = zip(*run(self._deal, calls, "Shuffling"), strict=True)
        store.discard(piece.path for piece in pieces)
        if (sizes := np.sum(sizes, axis=0)).max() > OVERFLOW * splitting.BLOCK_ROWS:
            raise ValueError(
                f"group: the groups are so large that {sizes.max():,} rows must be in memory at "
                "once, which is too many for Logs.scan; give smaller groups, or use Logs.read"
            )
        audited = run(self._audit, [(samples, j) for j in range(len(loggers))], "Checking")
        store.discard(samples)
        bins = store.sorted_out(list(files), count)
        calls = [(*bins[k], self.folder / f"block-{k}") for k in np.flatnonzero(sizes)]
        built = run(self._block, calls, "Making blocks")
        store.discard({path for paths, _ in bins for path in paths})
        return built, self._provenance(built, audited)

    def _count(self, rows: int, features: int) -> int:
        names = [each.options["action_names"] for each in self.layout.loggers]
        return splitting.count_blocks(rows, len(merging.all_actions(names)), features)

    def _deal(self, piece: Piece, starts: np.ndarray, count: int) -> tuple[Path, Path, np.ndarray]:
        """Save a piece by blocks, and each logger's rows to audit, with all their columns."""
        frame, loggers = piece.load(), self.layout.loggers
        own, positions = self.layout.place(frame, piece.source, starts)
        first, groups = loggers[own[0]], None
        if (heading := first.options["group"]) is not None:
            with self._blaming(first), rows_at(frame[ROW].to_numpy()):
                groups = checks.groups(column(frame, heading, "group"))[1]
        hashes = splitting.hashes(positions, groups)
        blocks, width = (hashes % count).astype(np.int64), frame.shape[1] + self.encoding.width
        # The audit takes a block's worth of each logger's rows.
        shares = np.array([self._count(each.rows, width) for each in loggers], np.uint64)
        chosen = hashes % shares[own] == 0
        store.save(
            sample := piece.path.with_suffix(".audit"),
            *(frame[chosen & (own == j)] for j in range(len(loggers))),
        )
        rows = used(frame, first.options).assign(**{LOGGER: own, store.BLOCK: blocks})
        dealt = store.deal(rows, piece.path.with_suffix(".dealt"), count)
        return dealt, sample, np.bincount(blocks, minlength=count)

    def _audit(self, files: Sequence[Path], number: int) -> frozenset[str]:
        """Check a logger's propensities, and give the digests that this adds to those known."""
        logger = self.layout.loggers[number]
        frame, rows, _ = _with_examples(store.gather(files, number), logger.examples)
        options = logger.options
        if len(frame) < logger.rows:
            numbering = [name for name, cells in frame.items() if _counts_rows(cells, rows)]
            innocent = [*several(options["innocent"]), *numbering]
            options = options | {"categorical": self.encoding, "innocent": innocent}
        with self._blaming(logger), rows_at(rows):
            return self.kind.from_frame(frame, **options).provenance.within | logger.digests

    def _logs(self, table: pd.DataFrame) -> tuple[Any, np.ndarray]:
        """Give a block's rows together with the examples, and which of them are its own."""
        named, keep = {}, []
        for number, logger in enumerate(self.layout.loggers):
            examples = used(logger.examples, logger.options)
            own = table[table[LOGGER].to_numpy() == number].reindex(columns=examples.columns)
            own, rows, belongs = _with_examples(own, examples)
            options: dict[str, Any] = logger.options | {"categorical": self.encoding}
            with self._blaming(logger), rows_at(rows):
                picked = frames.Table(own, options["action"], options["action_names"])
                named[logger.name] = logs = self.kind(**picked.arguments(options))
            logs.__setstate__(
                {"_available_columns": picked.available_columns(options["available"])}
            )
            keep.append(belongs)
        if len(named) > 1:
            logs = self.kind(**merging.arguments(named) | {"categorical": self.encoding})
            sizes = [each.rows for each in self.layout.loggers]
            logs.__setstate__(merging.loggers(named, logs, sizes))
        logs.__setstate__({"provenance": Provenance(), "_contradiction": None})
        return logs, np.concatenate(keep)

    def _block(self, files: Sequence[Path], index: int, path: Path) -> Built:
        logs, keep = self._logs(store.gather(files, index))
        logs = logs._take(keep)
        logs._convert_numbers()
        store.save(path, logs)
        values = np.transpose(
            [[*np.resize(pd.unique(y), 3), y.min(), y.max()] for y in logs.rewards.T]
        )
        sums = {k: digests.column_sums(p.contexts, p._measured) for k, p in _parts(logs).items()}
        return Built(path, len(logs), values, sums)

    def _provenance(
        self, built: list[Built], audited: list[frozenset[str]]
    ) -> dict[str | None, Provenance]:
        """Give the digests that the log has in memory, and those of the audit's other columns."""
        names = [None, *(each.name for each in self.layout.loggers if len(audited) > 1)]
        sums = {k: np.sum([b.sums[k] for b in built if k in b.sums], axis=0) for k in names}
        tallies = run(_tallies, [(each.path, sums) for each in built], "Taking digests")
        found = {k: frozenset(digests.digests([t[k] for t in tallies if k in t])) for k in names}
        own = {
            name: Provenance(found[name] | more)
            for name, more in zip(names[-len(audited) :], audited, strict=True)
        }
        return {None: Provenance(found[None], parts=tuple(own.values()))} | own

    def _blaming(self, logger: Logger) -> AbstractContextManager:
        return merging.blaming(logger.name) if len(self.layout.loggers) > 1 else nullcontext()


def _with_examples(frame: pd.DataFrame, examples: pd.DataFrame) -> tuple[Any, ...]:
    """Give the rows with the `examples` in their places, their positions, and which were there."""
    lacking = examples[~examples[ROW].isin(frame[ROW])]
    frame = joined([frame, lacking]).sort_values(ROW, kind="stable")
    rows = frame.pop(ROW).to_numpy()
    return frame, rows, ~np.isin(rows, lacking[ROW])


def _counts_rows(cells: pd.Series, rows: np.ndarray) -> bool:
    """Recognise a row number, which in a sample would pass for a time."""
    if cells.dtype.kind not in "iuf" or headings.says(cells.name, headings.TIME):
        return False
    steps = np.diff(cells[:100].to_numpy(float, na_value=np.nan)) / np.diff(rows[:100])
    return set(steps) in ({1}, {-1})


def _parts(logs: Rows) -> dict[str | None, Rows]:
    return dict([(None, logs), *(logs.loggers.items() if logs._loggers else ())])


def _tallies(path: Path, sums: dict[str | None, np.ndarray]) -> dict[str | None, Any]:
    return {
        name: digests.tallies(part.actions, part.contexts, part._measured, sums[name])
        for name, part in _parts(store.load(path)).items()
    }
