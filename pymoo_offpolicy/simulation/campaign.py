"""An invented e-mail campaign, for trying the package without a log of your own."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pymoo_offpolicy._util.arguments import strict_methods, whole

OFFERS = ("newsletter", "none", "voucher")


@strict_methods
class SimulatedCampaign:
    """A shop that sends each customer a newsletter, a voucher or nothing. No customer is real.

    Either e-mail raises the chance of a visit by 0.02. The newsletter raises it by 0.3 more for
    web shoppers who bought in the last six months, who are 15% of the customers. The voucher does
    so for those who did not buy in that time and whose history is above 200, who are 12%.

    Args:
        seed: fixes the customers and their outcomes, for the same calls in the same order.

    >>> campaign = SimulatedCampaign(seed=1)
    >>> list(campaign.customers(3))
    ['customer', 'recency', 'history', 'area', 'channel']
    >>> list(campaign.trial(3))[5:]
    ['offer', 'propensity', 'visit', 'spend']
    """

    def __init__(self, seed: int | None = None) -> None:
        self._rng = np.random.default_rng(seed)
        self._seen = 0

    def customers(self, n: int) -> pd.DataFrame:
        """Draw n new customers.

        Each has an id (`customer`), the months since the last purchase (`recency`), the amount
        spent so far (`history`), an `area`, and a usual `channel`.
        """
        n, rng = whole("n", n), self._rng
        self._seen += n
        return pd.DataFrame(
            {
                "customer": [f"C{i + 1:06}" for i in range(self._seen - n, self._seen)],
                "recency": rng.integers(1, 13, n),
                "history": rng.lognormal(4.8, 0.7, n).round(2),
                "area": rng.choice(["rural", "suburban", "urban"], n, p=[0.2, 0.4, 0.4]),
                "channel": rng.choice(["phone", "store", "web"], n, p=[0.2, 0.5, 0.3]),
            }
        )

    def means(self, customers: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """Give the true mean `visit` and `spend`, by customer (rows) and offer (columns)."""
        recent, history = customers["recency"] <= 6, customers["history"]
        unprompted = 0.2 - 0.01 * customers["recency"] + 0.03 * (customers["area"] == "rural")
        visit = pd.DataFrame(
            {
                "newsletter": unprompted + 0.02 + 0.3 * (recent & (customers["channel"] == "web")),
                "none": unprompted,
                "voucher": unprompted + 0.02 + 0.3 * (~recent & (history > 200)),
            }
        )
        return {"visit": visit, "spend": visit.mul(20 + history / 10, axis=0)}

    def send(
        self, customers: pd.DataFrame, offers: ArrayLike, propensities: ArrayLike
    ) -> pd.DataFrame:
        """Make the offers, and log them: add `offer`, `propensity`, `visit` and `spend`.

        Args:
            customers: a table from `customers`.
            offers: "newsletter", "none" or "voucher" for each customer, as from `Policy.sample`.
            propensities: the probability with which each offer was chosen.
        """
        log = customers.assign(offer=offers, propensity=propensities)
        taken = pd.Index(OFFERS).get_indexer(log["offer"])
        if (taken < 0).any():
            row = taken.argmin()
            raise ValueError(f"offers, row {row}: {log['offer'].iloc[row]!r} is not in {OFFERS}")
        rows, means = np.arange(len(log)), self.means(customers)
        chance, spend = (means[name].to_numpy()[rows, taken] for name in ("visit", "spend"))
        visit = self._rng.binomial(1, chance)
        basket = self._rng.exponential(spend / chance)
        return log.assign(visit=visit, spend=(visit * basket).round(2))

    def trial(self, n: int) -> pd.DataFrame:
        """Log a randomised trial on n new customers, in which all offers are equally likely."""
        return self.send(self.customers(n), self._rng.choice(OFFERS, n), 1 / len(OFFERS))
