import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from pymoo_offpolicy._util.cores import THREADED_ROWS, borrowed_threads, mapped
from pymoo_offpolicy.serving.arrays import in_chunks


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def borrowed_count(_):
    with borrowed_threads() as threads:
        return threads


def test_threads_are_lent_to_one_thread_and_come_back_after_an_error():
    with threadpool_limits(2, "blas"):
        with borrowed_threads() as outer, borrowed_threads() as inner:
            assert (outer, inner, blas_threads()) == (2, 2, {1})
            assert mapped(borrowed_count, range(2)) == [1, 1]
        with pytest.raises(ZeroDivisionError):
            mapped(lambda x: 1 / x, [1, 0])
        assert blas_threads() == {2}


@pytest.mark.parametrize("threads", [1, 2])
def test_a_users_limit_on_threads_is_kept(threads):
    with threadpool_limits(threads, "blas"):
        used = set(mapped(lambda _: threading.current_thread(), range(8)))
    assert (used == {threading.current_thread()}) == (threads == 1)


def test_chunks_in_threads_keep_their_order():
    values = np.arange(2 * THREADED_ROWS + 2.0).reshape(-1, 2)
    with threadpool_limits(2, "blas"):
        np.testing.assert_array_equal(in_chunks(np.transpose, values, 100), values.T)
