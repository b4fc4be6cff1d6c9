"""Estimated propensities with a column of many categories, which may confound."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from pymoo_offpolicy import Logs
from pymoo_offpolicy.logs.audit.confounding import confounded_features
from pymoo_offpolicy.stats.clusters import Clusters

N = 3000


def stores(size, on_action, on_outcome, seed=0):
    """Each store has a level, which moves its actions and its outcomes by these factors."""
    rng = np.random.default_rng(seed)
    store = rng.integers(N // size, size=N)
    level = rng.normal(size=N // size)[store]
    sent = 1 * (rng.random(N) < expit(on_action * level))
    y = on_outcome * level + sent + rng.normal(size=N)
    return pd.DataFrame({"store": store, "level": level, "sent": sent, "y": y})


def found(table, context=("store",), groups=None):
    coded = {j: table[name].max() + 1 for j, name in enumerate(context) if name != "level"}
    contexts, outcomes = table[list(context)].to_numpy(float), table[["y"]].to_numpy()
    clusters = Clusters(N, groups)
    return {*confounded_features(contexts, coded, table.sent.to_numpy(), outcomes, clusters)}


@pytest.mark.parametrize("size", [2, 6, 20])
@pytest.mark.parametrize(("on_action", "on_outcome"), [(1, 1), (0.5, -0.5)])
def test_small_stores_that_confound_are_found(size, on_action, on_outcome):
    assert all(found(stores(size, on_action, on_outcome, seed)) for seed in range(5))


@pytest.mark.parametrize("world", [(6, 0, 0), (6, 1, 0), (6, 0, 1), (150, 1, 1)])
def test_stores_that_do_not_confound_or_are_large_enough_pass(world):
    assert not any(found(stores(*world, seed)) for seed in range(5))


def test_stores_are_not_blamed_for_what_another_context_explains():
    assert not found(stores(6, 1, 1), ["store", "level"])
    cities = stores(150, 1, 1).rename(columns={"store": "city"})
    shops = cities.assign(store=25 * cities.city + np.arange(N) % 25)
    assert not found(shops, ["store", "city"])


def test_an_action_that_is_drawn_once_for_each_store_is_no_confounding():
    table = stores(6, 0, 1).assign(sent=lambda d: d.store % 2, y=lambda d: d.y + d.store % 2)
    assert not found(table, groups=table.store.to_numpy())


def test_the_refusal_names_the_column_and_spares_logged_propensities():
    table = stores(6, 1, 1).assign(e=lambda d: expit(d.level))
    options = {"context": "store", "categorical": "store", "action": "sent", "maximize": "y"}
    with pytest.raises(ValueError, match="confounding by the column 'store'"):
        Logs.from_frame(table, propensity="estimate", **options)
    assert len(Logs.from_frame(table, propensity={1: "e"}, **options)) == N
