"""Choosing among finitely many points. Larger values are better."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

SetScore = Callable[[Tensor], Tensor]
"""Maps a batch of sets, …×K×m, to their scores, …"""


def greedy_subset(
    points: Tensor, K: int, score: SetScore, *, sweeps: int = 0, fixed: Sequence[int] = ()
) -> list[int]:
    """The indices of min(K, N) of the N×m `points`, each added for its gain in `score`.

    For a monotone submodular score, such as the hypervolume, this reaches at least 1 − 1/e of the
    best subset's. Each of the further `sweeps` exchanges every member for its best replacement.
    The `fixed` indices come first, as far as there is room, and are never exchanged.
    """

    def best_addition(members: list[int]) -> int:
        kept = points[members].expand(len(points), -1, -1)
        scores = score(torch.cat([kept, points[:, None]], dim=1))
        scores[members] = -torch.inf
        return int(scores.argmax())

    first = list(dict.fromkeys(fixed))[:K]
    chosen: list[int] = []
    for _ in range(min(K, len(points)) - len(first)):
        chosen.append(best_addition(first + chosen))
    for _ in range(sweeps):
        before = set(chosen)
        for _ in range(len(chosen)):
            chosen = [*chosen[1:], best_addition(first + chosen[1:])]
        if set(chosen) == before:
            break
    return first + chosen
