"""Which fashion items to show in three positions, and why this log cannot tell.

    python examples/open_bandit.py open_bandit_women.csv

The file is a sample of ZOZO's Open Bandit Dataset (Saito et al. 2020): 10,000 impressions that
Thompson sampling chose among 46 items. It has 46 clicks, and propensities down to one in a million.
So the report's intervals are wide, and it recommends no change.
"""

import sys

import numpy as np
import pandas as pd

from pymoo_offpolicy import Logs, learn

if len(sys.argv) != 2:
    sys.exit(__doc__)

# The file has a row for each impression. Every item was a candidate, so each gets a row.
shown = pd.read_csv(sys.argv[1]).rename_axis("request").reset_index()
items = pd.DataFrame({"item": np.unique(shown["item_id"])})
table = shown.merge(items, how="cross")
table["slot"] = table["position"].where(table["item"] == table["item_id"])

logs = Logs.from_frame(
    table,
    request="request",
    action="item",
    slot="slot",
    context=[f"user_feature_{j}" for j in range(4)],
    propensity="propensity_score",
    maximize="click",
)
print(logs, end="\n\n")
report = learn(logs, seed=1)
print(report)
