import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy.stats.outliers import outliers

N = 5000
HONEST = {
    "yes or no": lambda rng: rng.random(N) < 0.1,
    "normal": lambda rng: rng.normal(50, 3, N),
    "counts": lambda rng: rng.poisson(4.5, N),
    "revenue": lambda rng: (rng.random(N) < 0.05) * rng.lognormal(3, 1, N),
    "log-normal": lambda rng: rng.lognormal(0, 2, N),
    "Pareto": lambda rng: rng.pareto(1.5, N),
    "Student": lambda rng: rng.standard_t(2, N),
    "jackpot": lambda rng: rng.random(N) + 1000 * (rng.random(N) < 0.005),
    "three sales": lambda rng: 200.0 * (np.arange(N) < 3),
    "capped at 999": lambda rng: rng.lognormal(3, 1.5, N).round().clip(max=999),
    "capped at 9999": lambda rng: (50 * rng.pareto(1.2, N)).round().clip(max=9999),
    "capped below": lambda rng: (10 * rng.standard_t(2, N)).round().clip(min=-99),
    "price list": lambda rng: rng.choice([0, 9.99, 49, 999], N, p=[0.9, 0.05, 0.045, 0.005]),
}


def found(values):
    return np.flatnonzero(outliers(np.asarray(values, float))).tolist()


@pytest.mark.parametrize("kind", HONEST)
def test_honest_values_stay(kind):
    rng = np.random.default_rng(0)
    assert sum(bool(found(HONEST[kind](rng))) for _ in range(100)) <= 1


def test_the_spending_in_the_email_trial_stays_and_codes_in_it_do_not(public_data):
    spend = pd.read_csv(public_data("hillstrom.csv")).spend.to_numpy()
    assert not any(map(found, [spend, *np.array_split(spend, 3), *np.array_split(spend, 20)]))
    for code in 9999, 999, -99:
        assert found(np.r_[[code] * 30, spend]) == list(range(30))


@pytest.mark.parametrize("kind", list(HONEST)[:7])
@pytest.mark.parametrize("codes", [[999_999], [-999_999, 999_999, 1e300], [1e9] * 40])
def test_far_values_are_found(kind, codes):
    values = 1.0 * HONEST[kind](np.random.default_rng(0))
    values[100 : 100 + len(codes)] = codes
    assert found(values) == list(range(100, 100 + len(codes)))


@pytest.mark.parametrize("kind", ["yes or no", "normal", "counts"])
@pytest.mark.parametrize("codes", [9999, 999, -99, 8888, 999.9, [9998, 9999, -99]])
@pytest.mark.parametrize("count", [3, 30, 900])
def test_a_sentinel_is_found_however_often_it_occurs(kind, codes, count):
    values = 1.0 * HONEST[kind](np.random.default_rng(0))
    values[:count] = np.resize(codes, count)
    assert found(values) == list(range(count))


def test_a_repeated_sentinel_is_found_just_beyond_a_long_tail():
    values = np.random.default_rng(0).lognormal(4, 1, N)
    assert values.max() > 1000
    assert found(np.r_[[9999] * 30, values]) == list(range(30))


def test_a_negative_code_among_scores_up_to_99_is_no_refund():
    assert found(np.r_[-99, np.arange(N) % 100]) == [0]


def test_nines_that_are_a_refund_or_the_only_event_stay_but_not_among_a_few_sales():
    few = HONEST["three sales"](None)
    assert found(np.r_[999_999, few]) == [0]
    assert not found(np.r_[99_999, 0 * few])
    assert not found(np.r_[-999, 999, few])
