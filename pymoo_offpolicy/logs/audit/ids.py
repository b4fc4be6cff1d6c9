"""Finding a column of ids that repeat, each with one action: these rows are not independent."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from pymoo_offpolicy.logs.audit import headings
from pymoo_offpolicy.logs.audit.decisions import evidence, repeats, significant

# A column that describes the action has few values for each.
LEAST_IDS, IDS_FOR_AN_ACTION = 20, 4
MANY_IDS = 100  # So many, under the heading of an id, are ids even if their rows are not alike.
ERRORS = {True: 3, False: 6}  # by which rows must be alike, under such a heading and under another
MAX_IDS = 20_000  # More add time, and no evidence that is needed.


def repeated_ids(
    columns: Iterable[pd.Series], actions: np.ndarray, p: np.ndarray | None, traits: np.ndarray
) -> str | None:
    """Say which of the `columns` holds such ids, from n `actions` and n×k `traits`.

    The traits are outcomes and contexts. Without the logged propensities `p`, a repeat may be the
    context's doing unless nearly all are.
    """
    counts = np.bincount(actions)
    chances, purity = (counts[actions] / len(actions), 0.98) if p is None else (p, 0.8)
    least = max(LEAST_IDS, IDS_FOR_AN_ACTION * int(np.count_nonzero(counts)))
    for cells in columns:
        codes = _codes(cells, least)
        if codes is None:
            continue
        before, after = repeats(codes)
        same = actions[before] == actions[after]
        if not _mostly(same, chances[after], purity):
            continue
        _, first = np.unique(codes[after], return_index=True)
        taken = actions[after][first]
        if np.count_nonzero(np.bincount(taken) >= 3) < 2:
            continue
        named = headings.says(cells.name, headings.ID)
        are_ids = (named and len(taken) >= MANY_IDS) or _alike(traits, actions, codes, named)
        if are_ids and significant(evidence(same / chances[after] - 1)):
            return (
                f"the values of the column {cells.name!r} repeat, each with one action, so the "
                f"rows are not independent decisions: give group={cells.name!r}, or list the "
                "column in innocent if it is no id"
            )
    return None


def _codes(cells: pd.Series, least: int) -> np.ndarray | None:
    """Number a sample of the values that repeat, in their order, if these could be ids."""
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
    """Tell whether pairs agree in this `share` of the cases where chance would have them differ."""
    return bool(same.mean() - chances.mean() > share * (1 - chances.mean()))


def _alike(traits: np.ndarray, actions: np.ndarray, codes: np.ndarray, named: bool) -> bool:
    """Tell whether the rows of a code have clearly correlated traits, beyond their action's mean.

    Those of neighbouring codes must not, as they do where the column is a measurement.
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
