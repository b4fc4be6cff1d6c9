"""The subgroups of a log: the rows that share a label in one of the columns to report by."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.logs.schema import NO_LABEL
from pymoo_offpolicy.stats.clusters import Clusters

FEWEST_CLUSTERS = 10
"""A subgroup with fewer rows or groups is not estimated. They would not show its spread."""


class Subgroup(NamedTuple):
    """The rows with one `label` in a `column`. `code` is its place in `Logs.subgroup_names`."""

    column: Any
    code: int
    label: Any


def subgroups_of(logs: Logs) -> list[Subgroup]:
    """List the subgroups of all columns, whether or not these rows have any of each."""
    return [
        Subgroup(column, code, NO_LABEL if label is None else label)
        for column, labels in logs.subgroup_names.items()
        for code, label in enumerate(labels)
    ]


def check_subgroups(argument: str, count: int) -> None:
    """Refuse an `argument` that needs subgroups, if their `count` is 0."""
    if not count:
        raise ValueError(
            f"{argument} needs logs that have subgroups: name the columns to report by"
        )


def subgroup_sizes(logs: Logs) -> Counter[Subgroup]:
    """Count the clusters that have rows in each subgroup."""
    codes, clusters = logs.subgroups, Clusters(len(logs), logs.groups).codes
    return Counter(
        {s: len(np.unique(clusters[codes[s.column] == s.code])) for s in subgroups_of(logs)}
    )
