"""Digests of whole columns, by which a log is recognised in another shape."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from pymoo_offpolicy.tables.provenance import digest


def log_digests(actions: np.ndarray, contexts: np.ndarray, rewards: np.ndarray) -> set[str]:
    """Digest several views of n actions, n×d contexts and n×m rewards.

    A view says which values went with which action, whatever the order of rows and columns and
    the actions' names. Two logs that agree in one view hold the same decisions. The views are
    whole rows; the contexts with each reward; and the contexts, and each column alone, where
    these are too varied to agree by chance.
    """
    context = _joint_hashes(contexts)
    views = [pd.util.hash_array(context + _joint_hashes(rewards))]
    if contexts.size:
        views += [pd.util.hash_array(context + _joint_hashes(y[:, None])) for y in rewards.T]
    return (
        {_view_digest(actions, view) for view in views}
        | _varied_digests(actions, [context])
        | column_digests(actions, [*contexts.T, *rewards.T])
    )


def column_digests(actions: np.ndarray, columns: Iterable[np.ndarray]) -> set[str]:
    """Digest each column of n numbers with the actions, if it is too varied to agree by chance."""
    return _varied_digests(actions, map(_hashes, columns))


def _varied_digests(actions: np.ndarray, views: Iterable[np.ndarray]) -> set[str]:
    salt = pd.util.hash_array(actions)
    enough = 2 * len(pd.unique(actions)) + 20  # more than any 0/1 column has

    def varied(view: np.ndarray, rows: int) -> bool:
        return len(pd.unique(view[:rows] + salt[:rows])) >= enough

    return {
        _view_digest(actions, view)
        for view in views
        if varied(view, 4 * enough) or varied(view, len(view))
    }


def _view_digest(actions: np.ndarray, view: np.ndarray) -> str:
    totals = np.zeros(actions.max() + 1, dtype=np.uint64)
    np.add.at(totals, actions, view)
    return digest(np.sort(totals[totals != 0]).astype("<u8").tobytes())


def _joint_hashes(table: np.ndarray) -> np.ndarray:
    """Hash each row of an n×k table, whatever the order of its columns."""
    joint = np.ones(len(table), dtype=np.uint64)
    for hashes in map(_hashes, table.T):
        # Its total tells a column from others with the same values, wherever it stands.
        joint += pd.util.hash_array(hashes + hashes.sum())
    return pd.util.hash_array(joint)


def _hashes(values: np.ndarray) -> np.ndarray:
    """Hash n numbers in single precision, which survives being written to a file."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32) + np.float32(0)  # -0.0 becomes 0.0
    return pd.util.hash_array(~single.view(np.uint32).astype(np.uint64))
