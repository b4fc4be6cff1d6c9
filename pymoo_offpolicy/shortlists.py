"""For each logged decision of a request, the few candidates that a ranking could put in its slots.

A ranking by weighted forecasts shows only candidates that are near the top for some weights. The
search keeps a fixed number of those, so its tables have the shape that they have for fixed actions,
however large a request is. Served policies and reports always rank all the candidates.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy._util.cores import mapped
from pymoo_offpolicy.sample import Sample
from pymoo_offpolicy.serving.ranking import sort_keys
from pymoo_offpolicy.stats.simplex import weight_lattice
from pymoo_offpolicy.tables.requests import Requests

# A shortlist has room for so many candidates for each slot, and for each objective after the first.
PER_SLOT, PER_OBJECTIVE = 4, 8
# The candidates are compared under at most this many weighted sums. Each objective has a little
# weight in all of them, or the many candidates that tie on a cost would fill the shortlist.
N_WEIGHTS, TIE_BREAK = 32, 0.01
# The score of what may not be shown. It is finite, so that differences from it are numbers.
LOWEST = -1e20


class Shortlists(NamedTuple):
    """A places for each of the n decisions of a sample. A place may be empty.

    Attributes:
        scores: m×A×n standardised gains in the first slot, by which candidates are ranked.
        forecasts, costs: e×A×n standardised forecasts in the decision's own slot, and (m − e)×A×n
            known gains. An empty place has the outcome 0, and no cost.
        filled, shown: A×n booleans: whether a place has a candidate, and whether it is the logged.
        places: A×n. The position of each among the candidates of its request.
    """

    scores: Tensor
    forecasts: Tensor
    costs: Tensor
    filled: Tensor
    shown: Tensor
    places: Tensor

    @classmethod
    def of(cls, sample: Sample, forecast: Callable[[np.ndarray], Tensor]) -> Self:
        """Forecast each candidate once. `forecast` takes inputs, and gives e×slots×rows."""
        assert sample.candidates is not None
        candidates, e, m = sample.candidates, sample.gains.shape[1], len(sample.signs)
        room = min(candidates.sizes.max(), PER_SLOT * sample.n_actions + PER_OBJECTIVE * (m - 1))
        room, chunks = max(room, sample.n_actions), candidates.chunks()
        nothing = -(sample.centre / sample.spread)[:e, None, None]

        def listed(decisions: np.ndarray) -> list[Tensor]:
            own = candidates[decisions].compact()
            requests, inputs = own.requests, own.requests.inputs()
            forecasts, known = forecast(inputs).numpy(), sample.known(inputs)[:, 0]
            known = known.reshape(m - e, len(inputs))
            scores = np.vstack([forecasts[:, 0], known / sample.spread[e:, None]])
            allowed = own.showable(sample.items)
            rows, filled = _leading(requests, scores, allowed, sample.n_actions, room)
            rows, filled = rows[:, own.owners], filled[:, own.owners]
            arrays = (
                scores[:, rows],
                np.where(filled, forecasts[:, sample.actions[decisions], rows], nothing),
                known[:, rows] * filled,
                filled,
                filled & (rows == own.shown),
                rows - requests.offsets[own.owners],
            )
            return [sample.tensor(each) for each in arrays]

        # The first call of `forecast` fits its model, which must happen only once.
        parts = [listed(chunks[0]), *mapped(listed, chunks[1:])]
        order = np.concatenate(chunks).argsort()
        return cls(*(torch.cat(each, -1)[..., order] for each in zip(*parts, strict=True)))


def _leading(
    requests: Requests, scores: np.ndarray, allowed: np.ndarray, n_slots: int, room: int
) -> tuple[np.ndarray, np.ndarray]:
    """Give each request's leading rows (room×requests), and whether each may be shown.

    The rows lead by their regret: how far their m×R `scores` fall short of the last slot, as a
    multiple of the runner-up's shortfall, under the weights that suit them best.
    A request with too few rows repeats its last.
    """
    starts, owners = requests.offsets[:-1], requests.owners
    gaps = np.maximum.reduceat(scores, starts, axis=1)[:, owners] - scores
    units = gaps.mean(1) + np.finfo(np.float32).eps
    weights = (weight_lattice(len(scores), N_WEIGHTS) + TIE_BREAK) / units
    sums = -weights.astype(np.float32) @ gaps.astype(np.float32)
    sums[:, ~allowed] = LOWEST
    last = np.full(sums.shape, -LOWEST, np.float32)
    for slot in range(n_slots + 1):
        best = np.maximum.reduceat(np.where(sums < last, sums, LOWEST), starts, axis=1)
        best = best.repeat(requests.sizes, axis=1)
        last = np.where(best > LOWEST, best, last) if slot < n_slots else last
    regrets = ((last - sums) / (last - best + 1e-6)).min(0)
    ranked = sort_keys(requests, np.where(allowed, -regrets, -np.inf)).argsort(kind="stable")
    places = np.arange(room)[:, None]
    rows = ranked[starts + np.minimum(places, requests.sizes - 1)]
    return rows, (places < requests.sizes) & allowed[rows]
