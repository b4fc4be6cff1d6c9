import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy import SimulatedCampaign


def test_a_seed_fixes_the_trial_and_no_customer_comes_twice():
    campaign = SimulatedCampaign(seed=1)
    first, second = campaign.trial(50), campaign.trial(50)
    pd.testing.assert_frame_equal(first, SimulatedCampaign(seed=1).trial(50))
    assert pd.concat([first, second])["customer"].is_unique


def test_outcomes_scatter_round_the_true_means():
    campaign = SimulatedCampaign(seed=2)
    log = campaign.trial(100_000)
    assert log["offer"].value_counts(normalize=True).to_numpy() == pytest.approx(1 / 3, abs=0.005)
    for outcome, means in campaign.means(log).items():
        for offer in means:
            errors = (log[outcome] - means[offer])[log["offer"] == offer]
            by_cell = errors.groupby([log["recency"] <= 6, log["channel"], log["history"] > 200])
            assert (by_cell.mean().abs() < 4 * by_cell.sem()).all()


def test_those_who_respond_fit_a_budget_of_30_per_cent():
    campaign = SimulatedCampaign(seed=3)
    visit = campaign.means(campaign.customers(100_000))["visit"]
    responds = visit.sub(visit["none"], axis=0) > 0.1
    assert responds.mean().to_dict() == pytest.approx(
        {"newsletter": 0.15, "none": 0, "voucher": 0.12}, abs=0.005
    )


def test_offers_are_logged_as_given_and_an_unknown_one_is_refused():
    campaign = SimulatedCampaign(seed=4)
    customers = campaign.customers(4).iloc[[3, 1]]
    log = campaign.send(customers, np.array(["voucher", "none"]), [0.9, 0.2])
    assert log[["customer", "offer", "propensity"]].to_numpy().tolist() == [
        ["C000004", "voucher", 0.9],
        ["C000002", "none", 0.2],
    ]
    with pytest.raises(ValueError, match="offers, row 1: 'call'"):
        campaign.send(customers, ["none", "call"], 0.5)
