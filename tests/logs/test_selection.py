import pickle

import numpy as np

from pymoo_offpolicy import Logs, OffPolicyProblem
from pymoo_offpolicy.logs.selection import Selection, unloaded_contexts

TABLE = np.arange(3000.0).reshape(-1, 3)


def test_a_selection_of_a_selection_reads_as_its_rows_and_pickles_no_others():
    outer, inner = np.arange(999, 0, -2), np.array([7, 0, 3])
    selection, expected = Selection(Selection(TABLE, outer), inner), TABLE[outer][inner]
    assert (len(selection), selection.shape) == (3, (3, 3))
    for key in np.s_[1:], np.array([2, 2, 0]), np.s_[:, 1], np.s_[:, [0, 2]]:
        np.testing.assert_array_equal(selection[key], expected[key])
    stored = pickle.dumps(selection)
    assert len(stored) < TABLE.nbytes / 20
    np.testing.assert_array_equal(pickle.loads(stored).load(), expected)
    assert selection.load() is selection.load()


def test_the_default_problem_on_a_split_keeps_no_copy_of_the_contexts():
    rng = np.random.default_rng(0)
    logs = Logs(TABLE, rng.integers(2, size=1000), rng.normal(size=1000), 0.5)
    train, _ = logs.split(seed=0)
    sample = OffPolicyProblem(logs=train).valuation.sample
    for holder in train._rows, sample:
        assert np.shares_memory(unloaded_contexts(holder)._state[0], logs.contexts)
    np.testing.assert_array_equal(sample.contexts, TABLE[train.positions[sample.order]])
