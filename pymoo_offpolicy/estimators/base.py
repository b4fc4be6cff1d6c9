"""The protocol of an estimator."""

from abc import ABC, abstractmethod

from torch import Tensor

from pymoo_offpolicy.policies import Choices
from pymoo_offpolicy.sample import Sample


class Estimator(ABC):
    """An estimator of policies' values, written in torch as a function of means over logged rows.

    In that form one definition serves any chunk or minibatch, and autograd gives its gradient. A
    confidence width must use the whole log's `sample.n`, so that the estimate on a minibatch is no
    more pessimistic than that on the log.

    Attributes:
        batch_size: The rows that a gradient step needs. Importance weights need many.
        takes_weights: Whether `statistics` applies sampling weights, by `choices.weighted` or
            `choices.total`. Otherwise the estimator is refused for logs that have such weights.
    """

    batch_size = 2**15
    takes_weights = False

    @abstractmethod
    def fit(self, sample: Sample) -> None:
        """Prepare the tensors that `statistics` needs. The problem calls this on its own copy."""

    @abstractmethod
    def statistics(self, choices: Choices, rows: slice) -> Tensor:
        """Give K×s sums over these rows of the sample."""

    def values(self, means: Tensor) -> Tensor:
        """Give K×e estimates of `sample.gains`, from the K×s means in double precision."""
        return means
