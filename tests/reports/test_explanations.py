"""Every policy is explained, and a sketch is never passed off as the policy."""

import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy import Logs, evaluate, learn


def words(report):
    return " ".join(repr(report).split())


def test_a_policy_that_follows_a_short_rule_gets_that_rule_as_its_sketch(world):
    report = evaluate({"p": world.targeted, "fixed": world.always(1)}, world.draw())
    sketch = report.explanations["p"]
    assert (sketch.exact, sketch.agreement, sketch.random) == (False, 1, False)
    assert sketch.tree.root.question.worded() in ("x1 > 0", "x1 <= 0")
    assert str(report.explanations["fixed"]).endswith("always: 1 (100% of rows)")
    assert "not itself evaluated, agrees with 100% of its decisions: if x1" in words(report)
    assert "It is this rule" not in words(report)


def test_the_agreement_is_that_in_fresh_rows(world):
    oblique = world.Rule(lambda x: 2 * (x.sum(1) > 0))
    sketch = evaluate({"p": oblique}, world.draw(6000)).explanations["p"]
    fresh = world.draw(20_000, seed=1).contexts
    agreed = (sketch.tree.probabilities(fresh).T * oblique.predict_proba(fresh)).sum(1).mean()
    assert 0.8 < agreed < 0.95
    assert sketch.agreement == pytest.approx(agreed, abs=0.02)


def test_a_policy_that_draws_at_random_is_said_to(world):
    mixture = world.Rule(lambda x: np.tile([0.7, 0.3, 0], (len(x), 1)))
    text = words(evaluate({"p": mixture}, world.draw(500)))
    assert "p: It takes 0 (70%) and 1 (30%). It ignores the context." in text
    leaning = world.Rule(lambda x: np.where(x[:, :1] > 0, [0.9, 0.1, 0], [0.1, 0.9, 0]))
    text = words(evaluate({"p": leaning}, world.draw(500)))
    assert "It draws partly at random" in text
    assert "90% of its decisions: if x1" in text


def test_what_is_on_offer_needs_no_question(world):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 2))
    available = np.column_stack([x[:, 0] > 0, np.ones((500, 2), dtype=bool)])
    even = available / available.sum(axis=1, keepdims=True)
    logs = Logs(x, rng.multinomial(1, even).argmax(1), rng.random(500), even, available=available)
    report = evaluate({"p": world.Rule(lambda x: np.where(x[:, 0] > 0, 0, 2))}, logs)
    assert report.explanations["p"].agreement == 1
    assert "It ignores the context." in words(report)
    assert str(report.explanations["p"]).endswith("wherever it is available: 0")


def test_a_tree_is_shown_as_it_is_and_its_words_stay_text(tmp_path):
    rng, column, label, action = np.random.default_rng(0), "<b>kind", "<i>x\x1b", "<u>go"
    table = pd.DataFrame(
        {column: rng.choice([label, "y", "z"], 1500), "a": rng.choice([action, "stay"], 1500)}
    )
    table["y"] = ((table[column] == label) == (table.a == action)) + rng.normal(0, 0.1, 1500)
    logs = Logs.from_frame(table, context=[column], action="a", propensity=0.5, maximize=["y"])
    report = learn(logs, policy="tree", seed=1)
    assert report.explanations["policy-1"].exact
    assert " ".join(str(report.policies["policy-1"]).splitlines()[:2]) in words(report)
    assert "sketch" not in words(report)
    assert "\x1b" not in repr(report)
    report.to_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert '<pre class="rule">if &lt;b&gt;kind is &#34;&lt;i&gt;x' in page
    assert not any(tag in page for tag in ("<b>", "<i>", "<u>"))
