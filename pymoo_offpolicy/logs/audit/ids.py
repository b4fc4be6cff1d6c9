"""Finding undeclared clusters: a column of ids that repeat, each always with the same action."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from pymoo_offpolicy.logs.audit import headings
from pymoo_offpolicy.logs.audit.decisions import mean_exceeds, pairs_within

LEAST_IDS, IDS_FOR_AN_ACTION = 20, 4
"""The fewest ids, in all and for each action. A column with fewer may just describe the action."""
MANY_IDS = 100
"""This many values under a heading such as "customer" are ids, even if their rows are not alike."""
ERRORS = {True: 3, False: 6}
"""The standard errors by which an id's rows must be alike, with such a heading and without one."""
MAX_IDS = 20_000
"""The most ids that are examined. More would cost time, and the evidence is already clear."""


def repeated_ids(
    columns: Iterable[pd.Series], actions: np.ndarray, p: np.ndarray | None, traits: np.ndarray
) -> str | None:
    """Give a message that names the first of the `columns` with such ids, or None.

    Args:
        actions: n.
        p: the logged propensities (n), if they are known. If not, the context may explain why an
            id's action repeats, so nearly every pair of rows must agree.
        traits: n×k outcomes and contexts, in which the rows of one id should be alike.
    """
    counts = np.bincount(actions)
    chances, purity = (counts[actions] / len(actions), 0.98) if p is None else (p, 0.8)
    least = max(LEAST_IDS, IDS_FOR_AN_ACTION * int(np.count_nonzero(counts)))
    for cells in columns:
        codes = _codes(cells, least)
        if codes is None:
            continue
        before, after = pairs_within(codes)
        same = actions[before] == actions[after]
        if not _mostly(same, chances[after], purity):
            continue
        _, first = np.unique(codes[after], return_index=True)
        taken = actions[after][first]
        if np.count_nonzero(np.bincount(taken) >= 3) < 2:
            continue
        named = headings.says(cells.name, headings.ID)
        are_ids = (named and len(taken) >= MANY_IDS) or _alike(traits, actions, codes, named)
        if are_ids and mean_exceeds(same / chances[after], 1):
            return (
                f"the values of the column {cells.name!r} repeat, each with one action, so the "
                f"rows are not independent decisions: give group={cells.name!r}, or list the "
                "column in innocent if it is no id"
            )
    return None


def _codes(cells: pd.Series, least: int) -> np.ndarray | None:
    """Number a sample of the values that repeat, and give −1 to the other rows (n).

    Numbers keep their order. The result is None if the column cannot hold ids.
    """
    if cells.dtype.kind == "f" and np.modf(cells.iloc[:1000].to_numpy(float, na_value=0))[0].any():
        return None
    codes, values = pd.factorize(cells)
    sizes = np.bincount(codes[codes >= 0], minlength=1)
    sizes[sizes.argmax()] = 0  # The usual value may stand for no id, as −1 does for guests.
    if len(repeated := np.flatnonzero(sizes > 1)) < least - 1:
        return None
    repeated = repeated[:: -(-len(repeated) // MAX_IDS)]
    if cells.dtype.kind in "iuf":
        repeated = repeated[values[repeated].argsort()]
    else:
        repeated = np.random.default_rng(0).permutation(repeated)
    numbers = np.full(len(sizes) + 1, -1)
    numbers[repeated] = np.arange(len(repeated))
    return numbers[codes]


def _mostly(same: np.ndarray, chances: np.ndarray, share: float) -> bool:
    """Tell whether the pairs' agreement, corrected for chance as in Cohen's κ, exceeds `share`."""
    return bool(same.mean() - chances.mean() > share * (1 - chances.mean()))


def _alike(traits: np.ndarray, actions: np.ndarray, codes: np.ndarray, named: bool) -> bool:
    """Test for intraclass correlation of any trait within the codes, net of the action's mean.

    The correlation between neighbouring codes must be under half of it. Otherwise the column is a
    measurement on which the trait depends smoothly, and not an id.
    """
    kept = codes >= 0
    frame, actions, codes = pd.DataFrame(traits[kept]), actions[kept], codes[kept]
    residuals = frame - frame.groupby(actions).transform("mean")
    sizes = np.bincount(codes)[:, None]
    totals = residuals.groupby(codes).sum().to_numpy() / sizes**0.5
    squares = (residuals**2).groupby(codes).mean().to_numpy()
    within = (totals**2 - squares).sum(axis=0)
    across = (totals[1:] * totals[:-1]).sum(axis=0)
    noise = np.linalg.norm(squares * (2 - 2 / sizes) ** 0.5, axis=0)
    return bool(((within > ERRORS[named] * noise) & (across < within / 2)).any())
