"""The logged decisions that everything else learns from."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from inspect import signature
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymoo_offpolicy._util.arguments import no_others, strict_keywords
from pymoo_offpolicy.logs import audit, checks, frames, merging
from pymoo_offpolicy.logs.actions import logged_actions
from pymoo_offpolicy.logs.costs import cost_columns, cost_entries, encoded_cost
from pymoo_offpolicy.logs.digests import column_digests
from pymoo_offpolicy.logs.estimation import estimated
from pymoo_offpolicy.logs.propensities import stated
from pymoo_offpolicy.logs.rows import Rows, Truth
from pymoo_offpolicy.tables.cells import matrix, positions_of
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.files import read_table
from pymoo_offpolicy.tables.frames import as_frame, library_of, same_index
from pymoo_offpolicy.tables.labels import listed, several
from pymoo_offpolicy.tables.provenance import Provenance

if TYPE_CHECKING:
    from pymoo_offpolicy.logs.disk.scanned import ScannedLogs


class Logs(Rows):
    """n logged decisions among A actions, with m objectives. Immutable; the input is copied.

    Args:
        contexts: n×d finite numbers, or a frame, which may hold categories and missing values.
        actions: n labels. Where `n_actions`, `action_names` or an n×A table declares the actions,
            numbers are positions from 0, unless only the labels fit them.
        rewards: n×m, or n for one objective, in your own units and signs.
        propensities: n (the logged action's), n×A (the whole distribution), a number that holds
            for every logged action, a dict by action, or "estimate".
        action_features: A×q.
        n_actions: A, if the actions are 0, 1, … and some were never logged.
        available: n×A booleans, the actions that were on offer in each row.
        names: the rewards' names; by default y1, y2, …
        maximize: one boolean, or one for each reward: in order, or by name.
        bounds: name → (lowest, highest) that a reward can be. Rewards that take just 0 and 1 are
            taken to lie in [0, 1].
        groups: n labels. Rows with one label, such as a customer's, may depend on each other.
        times: n dates or numbers. `split` then holds out the latest rows.
        costs: name → each action's known cost: a number, or the name of a column of `contexts`
            (x1, x2, … for an array). They follow the rewards, and are minimised.
        action_names: A labels; by default the logged ones, sorted.
        categorical: the columns of a frame of contexts whose numbers are labels.
        innocent: the contexts that `check_propensities` leaves untested.
        truth: what a simulator knows.

    >>> logs = Logs([[0.1], [0.7], [0.4]], [0, 1, 1], [1, 0, 1], 0.5, costs={"calls": [0, 2]})
    >>> logs
    Logs(3 rows, 1 features, 2 actions; maximize y1, minimize calls)
    >>> logs.rewards[1]
    array([0., 2.])
    """

    @strict_keywords
    def __init__(
        self,
        contexts: Any,
        actions: Any,
        rewards: Any,
        propensities: Any,
        *,
        action_features: Any = None,
        n_actions: int | None = None,
        available: Any = None,
        names: Sequence[str] | None = None,
        maximize: bool | Sequence[bool] = True,
        bounds: Mapping[str, tuple[float, float]] | None = None,
        groups: Any = None,
        times: Any = None,
        costs: Mapping[str, Any] | None = None,
        action_names: Sequence[Any] | None = None,
        categorical: Any = (),
        innocent: Any = (),
        truth: Truth | None = None,
    ) -> None:
        by_row = {"contexts": contexts, "actions": actions, "rewards": rewards, "groups": groups}
        columns = propensities.values() if isinstance(propensities, Mapping) else [propensities]
        for each in columns:
            same_index(**by_row, times=times, propensities=each, available=available)
        library = library_of(contexts)
        contexts, actions, rewards, propensities, available, groups = map(
            as_frame, (contexts, actions, rewards, propensities, available, groups)
        )
        actions, action_names = logged_actions(
            actions,
            action_names,
            n_actions,
            {"propensities": propensities, "available": available},
            [
                action_features,
                propensities if isinstance(propensities, Mapping) else None,
                *(costs.values() if isinstance(costs, Mapping) else ()),
            ],
        )
        if len(action_names) < 2:
            raise ValueError(
                f"the logs have a single action, {action_names[0]!r}, so there is nothing to choose"
            )
        frame = contexts.copy() if isinstance(contexts, pd.DataFrame) else None
        if frame is None:
            contexts = matrix(contexts, "contexts")
        rows = rewards.index if isinstance(rewards, pd.Series | pd.DataFrame) else None
        rewards = checks.rewards(rewards, names)
        groups, group_labels = (None, None) if groups is None else checks.groups(groups)
        times, dated = (None, False) if times is None else checks.times(times)
        checks.same_length(
            len(actions), contexts=contexts, rewards=rewards, groups=groups, times=times
        )
        if action_features is not None:
            action_features = checks.action_features(action_features, action_names)
        if available is not None:
            available = checks.available(available, actions, action_names, rows)

        entries = cost_entries(costs, action_names)
        encoding = Encoding.fit(contexts, categorical=categorical, costs=cost_columns(entries))
        if frame is not None:
            contexts = encoding.transform(frame)
        costs = {
            name: encoded_cost(name, entries[name], action_names, encoding) for name in entries
        }
        names, maximize = checks.objectives(names, maximize, rewards.shape[1], list(costs))
        rewards = np.column_stack([rewards, *(c.logged(contexts, actions) for c in costs.values())])
        bounds = checks.bounds(bounds, pd.DataFrame(rewards, rows, names, copy=False), costs)

        if isinstance(propensities, str) and propensities == "estimate":
            propensities = estimated(
                contexts, encoding.coded, actions, len(action_names), available, groups
            )
        else:
            propensities = stated(propensities, actions, action_names, available)

        self.__setstate__(
            {
                "contexts": contexts,
                "positions": np.array(positions_of(len(actions))),
                "actions": actions,
                "rewards": rewards,
                "action_features": action_features,
                "available": available,
                "groups": groups,
                "times": times,
                "names": names,
                "maximize": maximize,
                "encoding": encoding,
                "truth": truth,
                "_frame": frame,
                "_library": library,
                "_available_columns": {},
                "_innocent": several(innocent),
                "_action_names": action_names,
                "_costs": costs,
                "_bounds": bounds,
                "_propensities": propensities,
                "_group_labels": group_labels,
                "_dated": dated,
                "_loggers": (),
            }
        )

    @classmethod
    @strict_keywords
    def from_frame(
        cls,
        frame: Any,
        *,
        context: Any = None,
        action: Any = None,
        propensity: Any = None,
        maximize: Any = (),
        minimize: Any = (),
        costs: Mapping[str, Any] | None = None,
        bounds: Mapping[str, tuple[float, float]] | None = None,
        group: Any = None,
        time: Any = None,
        logger: Any = None,
        available: Any = None,
        action_features: Any = None,
        action_names: Sequence[Any] | None = None,
        categorical: Any = (),
        innocent: Any = (),
    ) -> "Logs":
        """Take logs from a table, and check their propensities against the logged actions.

        Args:
            frame: a table of pandas, polars or Arrow, with one row for each decision.
            context: the columns that were known before the decision. Required; may be empty.
            action: the column of the actions taken. Required.
            propensity: a column, a number, a dict from action to a number or to a column, or
                "estimate". An action that the dict leaves out gets the rest. Required.
            maximize: columns of outcomes.
            minimize: columns of outcomes. Objectives are in the order maximize, minimize, costs.
            costs: name → dict from action to its known cost, a number or a column. Such a column
                joins the contexts, so a policy needs it too.
            bounds: name → (lowest, highest) that an outcome can be.
            group: a column. Rows with one value may depend on each other.
            time: a column of dates or numbers. `split` and `learn` then hold out the latest rows.
            logger: a column that says which policy made each decision, if there were several. The
                current one is the latest by `time`, or else has the highest number in its label.
            available: a dict from action to a column of yes or no, or n×A booleans. Actions
                that the dict leaves out were always available.
            action_features: a dict from action to q numbers, a frame indexed by action, or A×q.
            action_names: all the actions in order; by default the logged ones, sorted.
            categorical: the context columns whose numbers are labels.
            innocent: columns that the check of the propensities leaves untested, since you know
                them to be no id, no time of the decision, and no context recorded after it.
        """
        options = {name: value for name, value in locals().items() if name not in ("cls", "frame")}
        checks.required(context=context, action=action, propensity=propensity)
        table = frames.Table(frame, action, action_names)
        if logger is not None:
            logs = cls._from_tables(table.by_logger(logger, time), options | {"logger": None})
            vars(logs)["_library"] = library_of(frame)
            return logs
        arguments = table.arguments(options)
        suspects = table.suspects([*arguments["names"], group], innocent)
        if isinstance(arguments["propensities"], str) and group is None:
            # An estimate would learn each id's one action, and take the logger for deterministic.
            outcomes = checks.rewards(arguments["rewards"], None)
            if ids := audit.repeated_ids(suspects, table.actions, None, outcomes):
                raise ValueError(ids)
        logs = cls(**arguments)
        vars(logs).update(_library=library_of(frame), _contradiction=logs._audit(suspects))
        vars(logs)["_available_columns"] = table.available_columns(available)
        logs.check_propensities()
        # The columns that were not picked help to recognise the table when others are.
        found = logs._digests() | column_digests(logs.actions, table.numeric_columns())
        vars(logs)["provenance"] = Provenance(frozenset(found))
        return logs

    @classmethod
    def read(
        cls,
        path: str | PathLike[str] | Sequence[str | PathLike[str]],
        *,
        encoding: str = "utf-8",
        decimal: str | None = None,
        sheet: str | None = None,
        **options: Any,
    ) -> "Logs":
        """Read text with separated cells, JSON Lines, xlsx, or Parquet, which may be a folder.

        Args:
            path: the file or folder; or a list with one for each logger, the current one last.
                Text may be compressed.
            encoding: that of a text file.
            decimal: "." or ",", to settle what 1.234 or 1,234 means where the file does not.
            sheet: the name of the sheet, where a workbook has several tables.
            **options: those of `from_frame`.
        """
        known = [*signature(cls.from_frame).parameters, *signature(cls.read).parameters]
        no_others("Logs.read", options, known)
        labels = frames.label_columns(options)
        read = partial(read_table, encoding=encoding, decimal=decimal, sheet=sheet, labels=labels)
        if len(paths := several(path)) == 1:
            logs = cls.from_frame(read(paths[0]), **options)
        elif len(tables := {str(each): read(each) for each in paths}) == len(paths):
            logs = cls._from_tables(tables, options)
        else:
            raise ValueError(f"a file is given twice among {listed(list(map(str, paths)))}")
        logs._convert_numbers()
        return logs

    @classmethod
    def scan(
        cls,
        source: Any,
        *,
        encoding: str = "utf-8",
        decimal: str | None = None,
        sheet: str | None = None,
        scratch: str | PathLike[str] | None = None,
        progress: bool = False,
        **options: Any,
    ) -> "ScannedLogs":
        """Check logs that are too large for memory, and keep them on disk.

        The work runs on the current Dask client, or else in threads. So does that of `learn` and
        `evaluate`, which take the result.

        Args:
            source: what `read` takes, or a Dask frame.
            scratch: where to keep a shuffled copy of the rows while the result exists; by default
                Dask's temporary directory, or the system's. All workers must share it.
            progress: whether to draw a bar for each stage, on standard error.
            encoding, decimal, sheet, **options: as for `read`.
        """
        from pymoo_offpolicy._util.tasks import showing_progress
        from pymoo_offpolicy.logs.disk.scanned import ScannedLogs
        from pymoo_offpolicy.logs.disk.sources import sources_of

        known = signature(cls.from_frame)
        no_others("Logs.scan", options, [*known.parameters, *signature(cls.scan).parameters])
        options = {name: each.default for name, each in known.parameters.items()} | options
        del options["frame"]
        reading = {"encoding": encoding, "decimal": decimal, "sheet": sheet}
        with showing_progress(progress):
            return ScannedLogs.of(cls, sources_of(source, reading, options), scratch)

    @classmethod
    @strict_keywords
    def concat(cls, parts: "Sequence[Logs] | Mapping[str, Logs]") -> "Logs":
        """Join the logs of several loggers, in a list or by name, with the current one last.

        They need the same contexts and objectives, and may differ in their actions and categories.
        A group's label means the same group in all. An action's cost is the latest one given.
        """
        if on_disk := [each for each in merging.named_parts(parts).values() if each.on_disk]:
            return on_disk[0].joining(cls, merging.named_parts(parts))
        named = merging.separate(parts)
        for name, part in named.items():
            with merging.blaming(name):
                assert isinstance(part, Logs)
                part.check_propensities()
        logs = cls(**merging.arguments(named))
        logs.__setstate__(merging.loggers(named, logs) | {"_contradiction": None})
        merging.refuse_shared_rows(logs)
        return logs

    @classmethod
    def _from_tables(cls, tables: Mapping[str, Any], options: dict[str, Any]) -> "Logs":
        """Read each logger's table with the same options, which may name any logger's actions."""
        if options.get("action_names") is None:
            options = options | {"action_names": frames.all_actions(tables, options.get("action"))}
        parts = {}
        for name, table in tables.items():
            with merging.blaming(name):
                parts[name] = cls.from_frame(table, **options)
        return cls.concat(parts)

    def check_propensities(self) -> None:
        """Raise a ValueError if the propensities contradict the actions, or are deterministic."""
        if self._contradiction:
            raise ValueError(self._contradiction)

    @cached_property
    def _contradiction(self) -> str | None:
        frame = pd.DataFrame() if self._frame is None else self._frame
        return self._audit(frames.flat_columns(frame))

    def _audit(self, suspects: list[pd.Series]) -> str | None:
        decisions = audit.Decisions(
            self.actions, self._action_names, self._propensities, self.groups, self.times
        )
        return audit.contradiction(
            decisions, self.contexts, self.encoding, self._measured, suspects, self._innocent
        )
