"""Putting the loggers of one table in the order of time, so that the current one is last."""

import re

import numpy as np
import pandas as pd

from pymoo_offpolicy.tables import dates
from pymoo_offpolicy.tables.labels import listed

_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)*")


def in_order(loggers: pd.DataFrame) -> list[str]:
    """Order the labels in the index of `loggers`, or refuse them if nothing shows their order.

    The order is that of the column "time", if there is one. Otherwise it is that of the dates or
    the numbers in the labels. Otherwise each logger's "rows" must stand together in the table,
    from the position "first" to the position "last".
    """
    labels = pd.Series(loggers.index, dtype=object)
    if "time" in loggers or len(labels) == 1:
        return list(loggers.sort_values("time" if "time" in loggers else "first").index)
    if dates.moments(labels) is not None:
        return list(labels[np.argsort(dates.times(labels, "logger")[0], kind="stable")])
    if len({_NUMBER.sub("\0", label, count=1) for label in labels}) == 1:
        if order := _by_number(list(labels)):
            return order
    elif (loggers["last"] - loggers["first"] + 1 == loggers["rows"]).all():
        return list(loggers.sort_values("first").index)
    raise ValueError(
        f"logger: nothing shows which of {listed(list(labels))} is the current one; give time, "
        "or label them v1, v2, …"
    )


def _by_number(labels: list[str]) -> list[str] | None:
    """Order labels that differ in one number, or give None if that order is ambiguous.

    Versions are compared field by field. A number with one dot may also be a decimal fraction,
    unless the label calls it a version, and then both readings must give the same order.

    >>> _by_number(["v1.10", "v1.9"]), _by_number(["1.10", "1.9"]), _by_number(["m 2.5", "m 1.5"])
    (['v1.9', 'v1.10'], None, ['m 1.5', 'm 2.5'])
    """
    numbers = {label: _NUMBER.findall(label)[0] for label in labels}
    order = sorted(labels, key=lambda label: tuple(map(int, numbers[label].split("."))))
    named = re.search(r"(?i)(?<![a-z])(v|ver|version|release)[-_. ]?[0-9]", labels[0])
    if named or any(number.count(".") > 1 for number in numbers.values()):
        return order
    return order if order == sorted(order, key=lambda label: float(numbers[label])) else None
