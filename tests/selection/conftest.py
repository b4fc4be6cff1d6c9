import numpy as np
import pytest

from pymoo_offpolicy import Logs


@pytest.fixture(scope="session")
def calls():
    """Make logs in which a call gains x₁ − 0.2 in sales, and does x₂ in harm, for uniform x."""

    def make(n=4000, seed=0, *, harm=False, turned=False):
        rng = np.random.default_rng(seed)
        x, call = rng.random((n, 2)), rng.integers(2, size=n)
        rewards = call[:, None] * (x - [0.2, 0]) + rng.normal(0, 0.1, (n, 2))
        call, rewards = (1 - call, -rewards) if turned else (call, rewards)
        m = 1 + harm
        options = {"names": ["sales", "harm"][:m], "maximize": [True, False][:m]}
        return Logs(x, call, rewards[:, :m], 0.5, costs={"calls": [0, 1]}, **options)

    return make
