"""What logs in memory and on disk have in common: their attributes, splits and samples."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from pymoo_offpolicy._util.arguments import strict_methods, whole
from pymoo_offpolicy.logs import auditing, blocks
from pymoo_offpolicy.logs.blocks import Block, BlockHandle, Result, Storage
from pymoo_offpolicy.logs.candidates import Candidates
from pymoo_offpolicy.logs.columns import flat_columns
from pymoo_offpolicy.logs.costs import Cost
from pymoo_offpolicy.logs.recognition import (
    partial_sketch,
    provenance_of,
    sketches_of,
    split_provenance,
)
from pymoo_offpolicy.logs.rows import Rows, RowsByLogger, merged
from pymoo_offpolicy.logs.schema import Schema, Truth
from pymoo_offpolicy.logs.selection import Selection, unloaded_contexts
from pymoo_offpolicy.logs.splitting import Cut
from pymoo_offpolicy.tables.cells import codes
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.frames import in_library
from pymoo_offpolicy.tables.labels import folded
from pymoo_offpolicy.tables.provenance import Provenance, Sketch

Array = TypeVar("Array", np.ndarray, np.ndarray | None)


@dataclass(frozen=True)
class Contents:
    """All the state of a log: a schema, and blocks of rows in a storage.

    Attributes:
        provenance: None until it is needed, for logs that were made from arrays.
        audited: whether the propensities have passed their audit.
    """

    schema: Schema
    storage: Storage
    blocks: tuple[BlockHandle, ...]
    provenance: Provenance | None
    audited: bool = True


@strict_methods
class BaseLogs:
    """An immutable view of `Contents`. Only logs in memory have the attributes by row."""

    on_disk = False
    _contents: Contents

    @classmethod
    def _of(cls, contents: Contents) -> Self:
        logs = object.__new__(cls)
        logs._hold(contents)
        return logs

    def _hold(self, contents: Contents) -> None:
        object.__setattr__(self, "_contents", contents)

    def _with(self, **changes: Any) -> Self:
        """Give logs with other contents, by default under the provenance of these."""
        changes.setdefault("provenance", self.provenance)
        return self._of(replace(self._contents, **changes))

    def _in_memory(self, block: Block) -> Any:
        """Give logs that hold one `block` of these logs' rows."""
        return self._with(blocks=(block,))

    @property
    def _schema(self) -> Schema:
        return self._contents.schema

    @property
    def _block(self) -> Block:
        return self._contents.blocks[0].load()

    @property
    def _rows(self) -> Rows:
        return self._block.rows

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the m objectives: the outcomes, and then the known costs."""
        return self._schema.names

    @property
    def maximize(self) -> tuple[bool, ...]:
        """Whether each of the m objectives is maximised."""
        return (*self._schema.declared.outcomes.values(), *[False] * len(self._schema.costs))

    @property
    def signs(self) -> np.ndarray:
        """m: 1 for an objective to maximise, -1 for one to minimise."""
        return np.where(self.maximize, 1.0, -1.0)

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """Name → (lowest, highest), for the objectives whose range is known."""
        return dict(self._schema.bounds)

    @property
    def encoding(self) -> Encoding:
        """How the given contexts become d numbers."""
        return self._schema.encoding

    @property
    def truth(self) -> Truth | None:
        """What a simulator knows, for simulated logs."""
        return self._schema.declared.truth

    @property
    def action_names(self) -> list[Any]:
        """The A labels, in the order of every array's action axis."""
        return list(self._schema.declared.actions.labels)

    @property
    def n_actions(self) -> int:
        """A."""
        return len(self._schema.declared.actions)

    @property
    def n_slots(self) -> int | None:
        """The number of slots if requests bring their own candidates, and otherwise None.

        A row of such logs is one shown slot. Its action is the slot, and its contexts describe the
        request and the candidate that was shown.
        """
        return self.n_actions if self._schema.declared.requests else None

    @property
    def candidates(self) -> Candidates | None:
        """The candidates of each decision, or None for fixed actions."""
        return self._rows.candidates

    @property
    def action_features(self) -> np.ndarray | None:
        """A×q numbers that describe the actions, if they were given."""
        return _read_only(self._schema.declared.actions.features)

    @property
    def available_columns(self) -> dict[Any, Any]:
        """Action label → the column that says where it is available, or None if none was named."""
        actions = self._schema.declared.actions
        return dict(zip(actions.labels, actions.available_columns, strict=True))

    @property
    def cost_terms(self) -> dict[str, Cost]:
        """The known objectives, as functions of any encoded contexts."""
        return {name: Cost(*map(_read_only, cost)) for name, cost in self._schema.costs.items()}

    @property
    def propensities_estimated(self) -> bool:
        """Whether any logger's propensities were estimated."""
        return any(block.estimated for block in self._contents.blocks)

    @cached_property
    def provenance(self) -> Provenance:
        """The digests and the sketch by which these rows are recognised again."""
        own = self._contents
        return own.provenance or provenance_of(own.schema, own.storage, own.blocks, {})

    def sketches_like(self, encoding: Encoding) -> Iterator[Sketch]:
        """Sketch the rows as a log with the columns of `encoding` would, with and without groups.

        These recognise a policy's training rows in a log that has since gained contexts or groups.
        The sketch that `provenance` holds is left out.
        """
        own = self._contents
        columns, every = (
            frozenset(map(folded, e.context.columns)) for e in (encoding, self.encoding)
        )
        has_groups = own.blocks[0].load().rows.groups is not None
        for view in sorted({(columns, False), (columns, has_groups)} - {(every, has_groups)}):
            if view not in self._sketches:
                task, calls = partial(partial_sketch, own.schema, *view), [(b,) for b in own.blocks]
                self._sketches[view] = Sketch.total(own.storage.run(task, calls, "Sketching"))
            yield self._sketches[view]

    @cached_property
    def _sketches(self) -> dict[tuple[frozenset[str], bool], Sketch]:
        return {}

    @property
    def contexts(self) -> np.ndarray:
        """n×d: the encoded contexts."""
        return _read_only(self._rows.contexts)

    def select_contexts(self, rows: np.ndarray) -> Selection:
        """Select the encoded contexts of the `rows` with these indices, without copying them."""
        return Selection(unloaded_contexts(self._rows), rows)

    @property
    def given_contexts(self) -> Any:
        """The contexts before encoding: a copy of the frame, in its library, or the n×d array.

        For requests, the frame has a row for each candidate, as a ranking policy takes it.
        """
        if self.candidates is not None:
            return self.candidates.compact().as_given(self._schema.declared.library)
        if (frame := self._rows.frame) is None:
            return self.contexts
        if self._schema.several and not frame.index.is_unique:
            frame = frame.reset_index(drop=True)
        return in_library(frame, self._schema.declared.library)

    @property
    def positions(self) -> np.ndarray:
        """n: each row's position in the table that it came from, counted from 0."""
        return _read_only(self._rows.positions)

    @property
    def actions(self) -> np.ndarray:
        """n: the logged actions, as positions in `action_names`."""
        return _read_only(self._rows.actions)

    @property
    def rewards(self) -> np.ndarray:
        """n×m: the outcomes, followed by the known costs of the logged action."""
        return _read_only(self._rows.rewards)

    @property
    def available(self) -> np.ndarray | None:
        """n×A: the actions that were on offer, or None if all always were."""
        return _read_only(self._rows.available)

    @property
    def groups(self) -> np.ndarray | None:
        """n: each row's group, numbered from 0, or None if the rows are independent."""
        return _read_only(self._block.clusters.groups)

    @property
    def times(self) -> np.ndarray | None:
        """n numbers in the order of time, or None. Dates are seconds since 1970."""
        return _read_only(self._rows.times)

    @property
    def weights(self) -> np.ndarray | None:
        """n sampling weights, or None. All blocks have the scale in which they were given."""
        return _read_only(self._rows.weights)

    @property
    def subgroup_names(self) -> dict[Any, list[Any]]:
        """Column to report by → its labels in the whole log. A last None stands for missing."""
        return {name: list(labels) for name, labels in self._schema.subgroups.items()}

    @property
    def subgroups(self) -> dict[Any, np.ndarray]:
        """Column to report by → each row's position (n) in that column's `subgroup_names`."""
        found, table = {}, self._rows.subgroups
        for name, cells in () if table is None else table.items():
            labels = self._schema.subgroups[name]
            own = codes(cells, [label for label in labels if label is not None])
            found[name] = np.where(own < 0, len(labels) - 1, own)
        return found

    @property
    def costs(self) -> dict[str, np.ndarray]:
        """The known objectives: name → A values, or n×A for one that differs by row.

        For requests, each has one column, and a row for each candidate of each decision.
        """
        if (own := self.candidates) is not None:
            features = {name: c.slopes[0].argmax() for name, c in self._schema.costs.items()}
            return {name: own.column(j)[own.entries, None] for name, j in features.items()}
        return {
            name: cost.of(self.contexts) if cost.slopes.any() else cost.constants
            for name, cost in self.cost_terms.items()
        }

    @property
    def propensities(self) -> np.ndarray:
        """n×A if they were given as such a table, else n."""
        given = self._rows.propensities.given
        return _read_only(given) if given.ndim == 1 else self._for_each_row(given)

    @property
    def logged_propensities(self) -> np.ndarray:
        """n: the probability with which each logged action was taken."""
        return _read_only(self._rows.propensities.logged)

    @property
    def distribution(self) -> np.ndarray | None:
        """n×A: the whole logging distribution, if it is known. It may be a broadcast view."""
        table = self._rows.propensities.distribution
        return None if table is None else self._for_each_row(table)

    @property
    def implied_distribution(self) -> np.ndarray | None:
        """n×A or 1×A: the logging distribution as given, implied by what was, or estimated."""
        known = self._rows.propensities
        implied = None if self.n_slots else known.implied(self.actions)
        return _read_only(known.estimates if implied is None else implied)

    @property
    def supported(self) -> np.ndarray:
        """n×A: the actions that the logger could take, as far as the logs show.

        It may be a broadcast view.
        """
        return self._for_each_row(np.True_ if self.n_slots else self._rows.propensities.supported)

    @property
    def loggers(self) -> dict[str, Self]:
        """Each logger's own rows, by its name. They follow each other, the current one last."""
        if not (parts := {part.logger: part for part in self.provenance.parts}):
            return dict.fromkeys(self._block.by_logger, self)
        return {
            name: self._with(blocks=(Block({name: rows}),), provenance=parts[name])
            for name, rows in self._block.by_logger.items()
        }

    def time_label(self, time: float) -> str:
        """Write one of the `times` as the user did: a date or a number."""
        dated = self._schema.declared.dated
        return str(pd.Timestamp(time, unit="s").date()) if dated else f"{time:.12g}"

    def place(self, row: int) -> str:
        """Say where a row stands in what the user gave."""
        place, block = f"row {self.positions[row]}", self._block
        if (frame := block.rows.frame) is not None and f"row {frame.index[row]}" != place:
            place += f" ({frame.index.name or 'index'} {frame.index[row]})"
        logger = list(block.by_logger)[block.stops.searchsorted(row, "right")]
        return f"{place} of {logger}" if self._schema.several else place

    def check_propensities(self) -> None:
        """Raise a ValueError if the propensities contradict the actions, or are deterministic.

        Logs from a table were checked when they were made. Copied rows are refused too.
        """
        if not self._contents.audited:
            frame = self._rows.frame
            auditing.check(self._schema, self._rows, [] if frame is None else flat_columns(frame))
            self._hold(replace(self._contents, audited=True))

    def split(
        self, holdout: float = 0.3, seed: int | np.random.Generator | None = None
    ) -> tuple[Self, Self]:
        """Split into (train, test), with about `holdout` of the rows in test.

        Those are the latest rows if the logs have times, and otherwise a random share. A group
        stays on one side, so groups that persist over time are drawn at random too. Both sides
        keep the actions, the encoding and the bounds.
        """
        rng, (first, *others) = np.random.default_rng(seed), self._contents.blocks
        cut, held = Cut.of(first.load(), holdout, rng)
        seeds = rng.integers(2**63, size=len(others))
        calls = [
            (first, held),
            *((b, partial(cut.held, seed=s)) for b, s in zip(others, seeds, strict=True)),
        ]
        found = self._contents.storage.run(partial(_divided, self._schema), calls, "Splitting")
        sides = [tuple(own[k] for own, _ in found if own[k] is not None) for k in range(2)]
        firsts = sides[0][0].load(), sides[1][0].load()
        sketches = [[own[k] for _, own in found] for k in range(2)]
        origins = split_provenance(self._schema, self.provenance, firsts, sketches)
        train, test = (self._with(blocks=sides[k], provenance=origins[k]) for k in range(2))
        return train, test

    def map_blocks(self, function: Callable[[Any], Result]) -> list[Result]:
        """Call `function` on blocks of the rows, which are fair samples that keep groups whole."""
        count = blocks.count_blocks(len(self), self._schema.width)
        if count == 1:
            return [function(self)]
        numbers = self._rows.keys() % count
        return [
            function(self._in_memory(self._block.where(numbers == k))) for k in np.unique(numbers)
        ]

    def sample(self, rows: int | None = None) -> Any:
        """Give logs in memory with about so many `rows`, drawn at random with whole groups.

        By default, they have all rows.
        """
        wanted = len(self) if rows is None else whole("rows", rows)
        if wanted >= len(self) and not self.on_disk:
            return self
        parts = []
        for block in self._contents.blocks:
            parts.append(_sampled(block.load(), wanted))
            if (wanted := wanted - block.size) <= 0:
                break
        return self._in_memory(Block(merged(parts, self._schema.declared.loggers)))

    def _with_rewards(self, rewards: np.ndarray) -> Self:
        block = self._block
        pairs = zip(block.by_logger.items(), block.divided(rewards), strict=True)
        return self._in_memory(Block({k: replace(rows, rewards=y) for (k, rows), y in pairs}))

    def _for_each_row(self, table: np.ndarray | np.bool_) -> np.ndarray:
        return np.broadcast_to(table, (len(self), self.n_actions))

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"Logs are immutable: cannot set {name!r}")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"Logs are immutable: cannot delete {name!r}")

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __len__(self) -> int:
        return sum(block.size for block in self._contents.blocks)

    def __repr__(self) -> str:
        goals = ", ".join(
            f"{'maximize' if up else 'minimize'} {name}"
            for name, up in zip(self.names, self.maximize, strict=True)
        )
        rows, actions = ("decisions", "slots") if self.n_slots else ("rows", "actions")
        return (
            f"Logs({len(self)} {rows}{' on disk' * self.on_disk}, {self.encoding.width} features, "
            f"{self.n_actions} {actions if self.n_actions > 1 else 'slot'}; "
            f"{goals}{'; estimated propensities' * self.propensities_estimated})"
        )


def _read_only(array: Array) -> Array:
    if array is not None:
        array.flags.writeable = False
    return array


def _divided(schema: Schema, handle: BlockHandle, rule: Any) -> tuple[list[Any], list[Any]]:
    """Give a block's two sides and their sketches. `rule` is, or computes, the held-out mask."""
    block = handle.load()
    held = rule(block) if callable(rule) else rule
    sides = [handle.where(mask) if mask.any() else None for mask in (~held, held)]
    return sides, sketches_of(schema, block, [~held, held])


def _sampled(block: Block, rows: int) -> RowsByLogger:
    if rows >= block.size:
        return block.by_logger
    order = np.random.default_rng(0).permutation(len(block.clusters))
    chosen = order[: 1 + block.clusters.sizes[order].cumsum().searchsorted(rows)]
    return block.where(np.isin(block.clusters.codes, chosen, kind="table")).by_logger
