"""Policy gradients on the joint hypervolume of K policies."""

from pymoo_offpolicy.algorithms.ascent import Refinement
from pymoo_offpolicy.algorithms.gradient import GradientAscent, Parts
from pymoo_offpolicy.algorithms.scores import UncrowdedVolume
from pymoo_offpolicy.algorithms.start import WarmStart


class PessHVI(GradientAscent):
    """Adam on the hypervolume of K policies' estimated values (Alizadeh et al. 2024).

    The pessimism is that of the problem's estimator: with IPS, `plain=True` is the paper's meanHVI.

    The hypervolume has no gradient for a policy that is dominated, or that is not better than the
    reference point. Unless `plain`, such a policy is moved towards the nearest place where it would
    count. The result holds fewer than K policies only where the others add nothing. For the
    arguments, see `GradientAscent`.
    """

    parts = Parts(WarmStart, Refinement, UncrowdedVolume)


def plain_pesshvi(K: int, *, learning_rate: float | None = None) -> PessHVI:
    """The paper's Algorithm 1, as an entry point."""
    return PessHVI(K, plain=True, learning_rate=learning_rate)
