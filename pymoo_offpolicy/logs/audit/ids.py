"""Finding a column of ids that repeat, each with one action: these rows are not independent."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from pymoo_offpolicy.logs.audit.decisions import evidence, repeats, significant

# A column that describes the action, or follows from it, has few values for each, or a usual one.
LEAST_IDS, IDS_FOR_AN_ACTION, LARGEST_SHARE = 20, 4, 0.25
MANY_IDS = 100  # So many are ids even where their outcomes are not alike.
MAX_IDS = 20_000  # More add time, and no evidence that is needed.
_ID = re.compile(r"(?i:(^|[^a-z])id($|[^a-z])|customer|user|client|patient|account)|[a-z]Id")


def repeated_ids(
    columns: Iterable[pd.Series], actions: np.ndarray, p: np.ndarray | None, outcomes: np.ndarray
) -> str | None:
    """Say which of the `columns` holds such ids, from n `actions` and n×m `outcomes`.

    Without the logged propensities `p`, a repeat may be the context's doing unless nearly all are.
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
        # The neighbouring values of a measurement share an action, and those of an id do not.
        measured = _mostly(taken[1:] == taken[:-1], counts[taken] / len(actions), 0.5)
        if measured and not _ID.search(str(cells.name)):
            continue
        matters = len(taken) >= MANY_IDS or _alike(outcomes, actions, before, after)
        if matters and significant(evidence(same / chances[after] - 1)):
            return (
                f"the values of the column {cells.name!r} repeat, each with one action, so the "
                f"rows are not independent decisions: give group={cells.name!r}, or list the "
                "column in innocent if it is no id"
            )
    return None


def _codes(cells: pd.Series, least: int) -> np.ndarray | None:
    """Number a sample of the values that repeat, in their order, if these could be ids."""
    if cells.dtype.kind == "f" and (np.nan_to_num(cells.to_numpy(float, na_value=0)) % 1).any():
        return None
    codes, values = pd.factorize(cells)
    sizes = np.bincount(codes[codes >= 0], minlength=1)
    repeated = np.flatnonzero(sizes > 1)
    if len(repeated) < least or sizes.max() > LARGEST_SHARE * len(cells):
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


def _alike(
    outcomes: np.ndarray, actions: np.ndarray, before: np.ndarray, after: np.ndarray
) -> bool:
    """Tell whether paired rows have clearly correlated outcomes, beyond their action's mean."""
    frame = pd.DataFrame(outcomes)
    residuals = (frame - frame.groupby(actions).transform("mean")).to_numpy()
    products = residuals[before] * residuals[after]
    return bool((products.sum(axis=0) > 3 * np.linalg.norm(products, axis=0)).any())
