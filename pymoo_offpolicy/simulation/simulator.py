"""What both kinds of benchmark share: rewards with Gaussian noise around a known signal."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from scipy.stats import qmc

# Quasi-random draws of the noise in each context. Their errors also average out over the contexts.
NOISE_DRAWS = 32

OfRewards = Callable[[np.ndarray], np.ndarray]
"""Maps k×m reward vectors to k×j values."""


class Simulator(ABC):
    """A `Truth` that also knows the distribution of the rewards, and so their expected utilities.

    Attributes:
        noise: m. The standard deviation of each outcome's noise.
    """

    noise: np.ndarray

    @abstractmethod
    def expected(self, function: OfRewards, contexts: np.ndarray) -> np.ndarray:
        """Give the rows×A×j expectations of `function` for every action in rows×d contexts."""

    def _over_noise(self, function: OfRewards, signals: np.ndarray) -> np.ndarray:
        """Average `function` over the noise on rows×A×m signals, by quasi-Monte Carlo.

        The actions of a row share their draws, so that the error does not decide between them.
        """
        (n, A, m), draws = signals.shape, NOISE_DRAWS if self.noise.any() else 1
        # Sobol' points come in powers of 2, and each row takes a balanced block of them.
        normal = qmc.MultivariateNormalQMC(np.zeros(m), seed=0)
        noise = self.noise * normal.random(draws << (n - 1).bit_length()).reshape(-1, draws, m)[:n]
        values = (function((signals + noise[:, [k]]).reshape(-1, m)) for k in range(draws))
        return np.reshape(sum(values), (n, A, -1)) / draws
