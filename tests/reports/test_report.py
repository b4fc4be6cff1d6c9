import re
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from pymoo_offpolicy import Logs, evaluate

AWKWARD = ["<script>alert(1)</script>", r"$\frac{$ & {{ 7 * 7 }}", "=1+1\x1b[2J"]


@pytest.fixture(scope="module")
def report(world):
    """Gain and cost rise with the action; only the last does harm."""

    def means(x, actions):
        return np.column_stack([0.2 + 0.3 * actions, np.where(actions == 2, 0.6, 0.1)])

    logs = world.draw(
        means=means, names=["gain", "harm"], maximize=[True, False], costs={"cost": [0, 1, 4]}
    )
    blend = world.Rule(lambda x: np.tile([0, 0.85, 0.15], (len(x), 1)))
    return evaluate({"low": world.always(0), "blend": blend, "high": world.always(2)}, logs)


@pytest.fixture(scope="module")
def awkward(world):
    drawn = world.draw(300)
    logs = Logs(
        pd.DataFrame(drawn.contexts, columns=AWKWARD),
        drawn.actions,
        drawn.rewards.repeat(3, axis=1),
        1 / 3,
        names=AWKWARD,
        action_names=AWKWARD,
    )
    return evaluate(dict.fromkeys([*AWKWARD, "_hidden", "@a(1)\r=b"], world.targeted), logs)


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"maximize": "gain"}, "high"),
        ({"minimize": "cost"}, "low"),
        ({"maximize": "gain", "at_most": {"cost": 2}}, "blend"),
        ({"minimize": "harm", "at_least": {"gain": 0.4}}, "always 1"),
        ({"maximize": "gain", "no_worse_than_logging": ["harm"]}, "blend"),
        ({"maximize": "gain", "no_worse_than_logging": "cost"}, "blend"),
        ({"minimize": "harm", "at_least": {"gain": 0.7}, "no_worse_than_logging": "gain"}, "high"),
    ],
)
def test_select(report, options, name):
    assert report.select(**options) is (report.policies | report.constant_policies)[name]


def test_select_goes_by_the_bounds_and_names_the_nearest_miss(report):
    high = report.table.query("policy == 'high' and objective == 'gain'").iloc[0]
    assert report.select(minimize="cost", at_least={"gain": high.lower}) is report.policies["high"]
    with pytest.raises(
        ValueError, match=r"nearest miss is 'high': its lower bound on gain is 0\.7"
    ):
        report.select(minimize="cost", at_least={"gain": high.estimate})


def test_select_prefers_a_sure_policy_to_a_higher_estimate(world):
    logs = world.draw(
        logger=lambda x: np.tile([0.98, 0.01, 0.01], (len(x), 1)),
        means=lambda x, actions: np.where(actions == 0, 0.9, 1.0),
    )
    report = evaluate({"rare": world.always(1), "usual": world.always(0)}, logs)
    assert report.table.estimate[0] > report.table.estimate[1]
    assert report.select(maximize="y1") is report.policies["usual"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one"),
        ({"maximize": "gain", "minimize": "cost"}, "exactly one"),
        ({"maximize": "profit"}, "maximize: 'profit' is not among"),
        ({"maximize": "gain", "at_most": {"costs": 1}}, "at_most: 'costs' is not among"),
        ({"maximize": "gain", "at_most": {"cost": np.nan}}, r"at_most\['cost'\] must be a number"),
        ({"maximize": "gain", "at_least": 0.5}, "at_least must be a dict"),
        ({"maximize": "gain", "no_worse_than_logging": ["x"]}, "no_worse_than_logging: 'x'"),
    ],
)
def test_select_refuses_bad_arguments(report, options, message):
    with pytest.raises(ValueError, match=message):
        report.select(**options)


def test_the_verdicts_follow_each_objectives_direction(report):
    text = " ".join(repr(report).split())
    assert "low: A trade-off: better on harm and cost, worse on gain." in text
    assert "high: A trade-off: better on gain, worse on harm and cost." in text
    assert "blend: Beats the logging policy: better on gain, harm and cost" in text
    assert max(map(len, repr(report).splitlines())) <= 100


@pytest.mark.parametrize(("m", "panels"), [(1, 1), (2, 1), (3, 3), (4, 6), (5, 5)])
def test_the_plot_shows_every_estimate_in_the_users_units(world, m, panels):
    drawn = world.draw(300)
    rewards = 100 + drawn.rewards * np.arange(1, m + 1)
    logs = Logs(drawn.contexts, drawn.actions, rewards, 1 / 3, maximize=False)
    report = evaluate({"p": world.targeted}, logs)
    drawn_on = [axes for axes in report.plot(Figure()).axes if axes.lines]
    assert len(drawn_on) == panels
    shown = np.concatenate([line.get_xydata().ravel() for a in drawn_on for line in a.lines])
    bars = [np.ravel(bar.get_segments()) for a in drawn_on for bar in a.collections]
    shown = np.concatenate([shown, *bars])
    figures = report.table[["estimate", "lower", "upper"]].to_numpy()
    for value in [*figures.ravel(), *report.constants.to_numpy().ravel()]:
        assert np.isclose(shown.astype(float), value, rtol=1e-12).any()


def test_only_a_plot_that_was_asked_for_reaches_pyplot(report):
    settings, figures = dict(matplotlib.rcParams), pyplot.get_fignums()
    assert report._repr_html_().startswith("<div")
    assert pyplot.get_fignums() == figures
    figure = report.plot()
    assert figure.number in pyplot.get_fignums()
    pyplot.close(figure)
    assert dict(matplotlib.rcParams) == settings


def test_the_page_stands_alone_and_labels_stay_text(awkward, tmp_path):
    tags, sources, words = set(), [], []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.add(tag)
            sources.extend(value for name, value in attributes if name in ("src", "href"))

        def handle_data(self, data):
            words.append(data)

    awkward.to_html(tmp_path / "report.html")
    Reader().feed((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert "script" not in tags
    assert [source[:14] for source in sources] == ["data:image/png"]
    assert set(AWKWARD) <= set(words)


def test_labels_stay_text_in_the_plot_the_terminal_and_a_spreadsheet(awkward, tmp_path):
    legend = awkward.plot(Figure()).axes[-1].get_legend()
    assert {"_hidden", r"\$\frac{\$ & {{ 7 * 7 }}"} <= {t.get_text() for t in legend.get_texts()}
    assert not re.search("[\x1b\r]", repr(awkward))

    awkward.to_csv(tmp_path / "report.csv")
    saved = pd.read_csv(tmp_path / "report.csv")
    assert not saved[["policy", "objective"]].stack().str.match("[=+@-]").any()
    pd.testing.assert_frame_equal(saved.iloc[:, 2:], awkward.figures.iloc[:, 2:])


def test_a_limit_that_only_the_estimate_meets_is_explained(world):
    report = evaluate({"p": world.targeted}, world.draw(costs={"emails": [0, 1, 1]}))
    with pytest.raises(ValueError, match=r"\(the estimate is 0\.7.* leave the limit some room"):
        report.select(maximize="y1", at_least={"y1": report.table.estimate[0]})
    assert report.select(maximize="y1", at_most={"emails": 0}).name == "always 0"
    with pytest.raises(ValueError, match=r"above -1$"):
        report.select(maximize="y1", at_most={"emails": -1})


def test_context_that_only_eases_a_trade_off_is_not_denied(world):
    def means(x, actions):
        return 0.2 + 0.3 * (actions > 0)[:, None] * np.column_stack([x[:, 0] > 0, np.ones(len(x))])

    logs = world.draw(means=means, names=["cure", "harm"], maximize=[True, False])
    report = evaluate({"some": world.targeted}, logs)
    text = " ".join(repr(report).split())
    assert not report.context_helped
    assert "Not for any outcome alone." in text
    gain = re.search(r"of actions at random, some changes cure by (\S+)", text)[1]
    assert float(gain) == pytest.approx(0.075, abs=0.02)


def test_rounding_errors_do_not_set_the_digits(world):
    claims = Logs(np.ones((800, 1)), np.arange(800) % 2, 90.0 * (np.arange(800) == 4), 0.5)
    assert not re.search(r"\.\d{7}", repr(evaluate([world.always(1, 2)], claims)))
