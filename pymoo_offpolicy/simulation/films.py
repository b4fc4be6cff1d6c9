"""An invented film service, whose requests bring their own candidates."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit

from pymoo_offpolicy._util.arguments import strict_methods, whole

CATALOGUE, GENRES = 200, ("action", "comedy", "drama")
ATTENTION = np.array([1.0, 0.7, 0.5])


@strict_methods
class SimulatedFilms:
    """A service that shows up to three of the 4 to 12 films which it finds for a request.

    Buzz draws clicks but shortens the viewing, so clicks and minutes pull against each other. The
    young click on action and the old on drama, and long films do well only on a television. Each
    film also has an appeal that no column shows. Later slots get 70% and 50% of the first one's
    attention. No viewer or film is real.

    Args:
        seed: fixes the films, the requests and the outcomes, for the same calls in the same order.

    >>> service = SimulatedFilms(seed=1)
    >>> list(service.requests(3))
    ['request', 'age', 'device', 'film', 'genre', 'length', 'buzz', 'fee']
    >>> list(service.trial(3))[8:]
    ['slot', 'propensity', 'click', 'minutes']
    """

    def __init__(self, seed: int | None = None) -> None:
        self._rng, self._seen, self._films = np.random.default_rng(seed), 0, pd.DataFrame()
        self.release(CATALOGUE)

    def release(self, n: int) -> None:
        """Add n new films, which take the place of the oldest among the 200 on offer."""
        n, rng, first = whole("n", n), self._rng, len(self._films)
        new = {
            "genre": rng.choice(GENRES, n),
            "length": rng.integers(30, 151, n),
            "buzz": rng.normal(size=n).round(2),
            "fee": rng.choice([0, 0.2, 0.5], n),
            "appeal": rng.normal(0, 0.3, n),
        }
        names = pd.Index([f"F{first + i + 1:04}" for i in range(n)], name="film")
        self._films = pd.concat([self._films, pd.DataFrame(new, names)])

    def requests(self, n: int) -> pd.DataFrame:
        """Draw n new requests, with a row for each candidate.

        A request has an id (`request`), and its viewer's `age` and `device`. A candidate has an id
        (`film`), a `genre`, a `length` in minutes, its `buzz`, and a `fee` for each showing.
        """
        n, rng = whole("n", n), self._rng
        self._seen += n
        viewers = {
            "request": np.arange(self._seen - n, self._seen),
            "age": rng.integers(16, 80, n),
            "device": rng.choice(["phone", "television"], n),
        }
        sizes = rng.integers(4, 13, n)
        drawn = rng.permuted(np.tile(np.arange(CATALOGUE, dtype=np.uint8), (n, 1)), axis=1)
        films = self._films[-CATALOGUE:].iloc[drawn[np.arange(CATALOGUE) < sizes[:, None]]]
        requests = pd.DataFrame({name: each.repeat(sizes) for name, each in viewers.items()})
        return requests.join(films.drop(columns="appeal").rename_axis("film").reset_index())

    def means(self, table: pd.DataFrame) -> pd.DataFrame:
        """Give each row's true mean `click` and `minutes`, if it is shown in the first slot."""
        taste = table["genre"].map({"action": -1, "comedy": 0, "drama": 1}) * (table["age"] - 48)
        appeal = self._films["appeal"].reindex(table["film"]).to_numpy() + table["fee"]
        click = expit(-1.6 + taste / 25 + 0.5 * table["buzz"] + appeal)
        patience = np.where(table["device"] == "phone", 40, table["length"])
        watched = np.minimum(table["length"], patience) * expit(-1.5 * table["buzz"])
        return pd.DataFrame({"click": click, "minutes": click * watched})

    def value(self, table: pd.DataFrame, chances: ArrayLike) -> pd.Series:
        """Give the true `click`, `minutes` and `fee` per slot, for rows×slots `chances`."""
        chances = np.asarray(chances, float)
        totals = self.means(table).mul(chances @ ATTENTION[: chances.shape[1]], axis=0).sum()
        totals["fee"] = table["fee"] @ chances.sum(axis=1)
        return totals / (table["request"].nunique() * chances.shape[1])

    def show(self, table: pd.DataFrame, slots: ArrayLike, propensities: ArrayLike) -> pd.DataFrame:
        """Show the films, and log them: add `slot`, `propensity`, `click` and `minutes`.

        Args:
            table: a table from `requests`.
            slots, propensities: for each row, its slot from 1 to 3 or else 0, and the chance that
                it had there, as from a ranking policy's `sample`.
        """
        log, means = table.assign(slot=slots, propensity=propensities), self.means(table)
        if not log["slot"].isin(range(1 + len(ATTENTION))).all():
            raise ValueError("slots must be 1, 2 or 3 for what is shown, and 0 for the rest")
        click = self._rng.binomial(1, means["click"] * np.r_[0, ATTENTION][log["slot"].astype(int)])
        watched = means["minutes"] / means["click"] * self._rng.uniform(0.5, 1.5, len(log))
        outcomes = {"click": click, "minutes": (click * watched).round(1)}
        return log.join(pd.DataFrame(outcomes, log.index)[log["slot"] > 0])

    def trial(self, n: int, slots: int = 3) -> pd.DataFrame:
        """Log n new requests, whose `slots` are filled uniformly at random."""
        table, slots = self.requests(n), whole("slots", slots)
        requests = pd.Series(self._rng.random(len(table))).groupby(table["request"])
        shown = (ranks := requests.rank().astype(int)) <= slots
        return self.show(table, ranks * shown, shown / requests.transform("size"))
