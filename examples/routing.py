"""Which prompts to send to a large language model, if it may get 30% of all their characters.

    python examples/routing.py llm_routing.csv

The file holds RouteLLM's MMLU results (Ong et al. 2024): a row for each question, with its
`subject`, its numbers of `characters` and `digits`, and 0 or 1 in `small_correct` and in
`large_correct`. So we can simulate a log that shows one model's answer alone, and check the policy
against both.
"""

import sys

import numpy as np
import pandas as pd

from pymoo_offpolicy import Logs, learn

if len(sys.argv) != 2:
    sys.exit(__doc__)

questions = pd.read_csv(sys.argv[1]).sample(frac=1, random_state=1)
logged, later = questions.iloc[:10_000], questions.iloc[10_000:]
large = np.random.default_rng(1).random(len(logged)) < 0.5

logs = Logs.from_frame(
    logged.assign(
        model=np.where(large, "large", "small"),
        correct=np.where(large, logged.large_correct, logged.small_correct),
    ),
    context=["subject", "digits"],
    action="model",
    propensity=0.5,
    maximize=["correct"],
    costs={"paid": {"small": 0, "large": "characters"}},  # the policy gets this column too
)
budget = {"paid": 0.3 * logged.characters.mean()}
report = learn(logs, at_most=budget, seed=1)
policy = report.select(maximize="correct", at_most=budget)
print(report)

sent = policy.predict_proba(later)[:, policy.action_names.index("large")]
spent = np.average(sent, weights=later.characters)
gains = later.large_correct - later.small_correct
correct, blind = (np.mean(later.small_correct + share * gains) for share in (sent, spent))
print(
    f"\nOf {len(later):,} later questions, {policy.name} sends {sent.mean():.0%} to the large "
    f"model, with {spent:.0%} of the characters.\n{correct:.1%} of the answers are right, against "
    f"{blind:.1%} if that share were sent at random."
)
