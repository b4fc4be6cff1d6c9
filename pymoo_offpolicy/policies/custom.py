"""Policy classes made from a user's own feature function or torch module."""

import copy
import inspect
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy._util import registry
from pymoo_offpolicy.indicators.volume import as_tensor
from pymoo_offpolicy.policies.base import PolicyClass
from pymoo_offpolicy.sample import Sample
from pymoo_offpolicy.stats.scaling import location_and_scale

PolicyLike = str | PolicyClass | torch.nn.Module | Callable[..., np.ndarray | Tensor]


def as_policy_class(policy: PolicyLike | None) -> PolicyClass:
    """Make a new, unfitted policy class from anything that `policy=` accepts."""
    if isinstance(policy, str):
        return registry.load("policies", policy)()
    if isinstance(policy, PolicyClass):
        return copy.copy(policy)
    if isinstance(policy, torch.nn.Module):
        return ModuleSoftmax(policy)
    if callable(policy) and not isinstance(policy, type):
        return FeatureSoftmax(policy)
    raise ValueError(
        f"policy must be a name, a feature function, a torch module or an instance of a "
        f"PolicyClass, not {policy!r}"
    )


class FeatureSoftmax(PolicyClass):
    """Equation 11 of the paper, for any features.

    Args:
        function: Takes rows×d contexts and, if it has a second parameter, the A×q action features
            (one-hot codes where the logs have none). It returns rows×A×p features, which share
            one θ, or rows×p features, for which each action has its own.
    """

    stored = ("action_features",)

    def __init__(self, function: Callable[..., np.ndarray | Tensor]) -> None:
        self.function, self._n_arguments = function, 1
        with suppress(ValueError):  # A compiled function, such as np.square, may have no signature.
            parameters = inspect.signature(function).parameters.values()
            self._n_arguments = min(2, max(1, sum(p.default is p.empty for p in parameters)))

    def fit(self, sample: Sample) -> None:
        self.action_features = sample.described_actions
        self.n_var = self._n_var(self.features(sample.contexts[:2]))

    def _n_var(self, features: Tensor) -> int:
        return features.shape[-1] * (1 if features.ndim == 3 else len(self.action_features))

    def features(self, contexts: np.ndarray) -> Tensor:
        arguments = (contexts.copy(), self.action_features.copy())[: self._n_arguments]
        features = as_tensor(self.function(*arguments)).detach().double()
        rows, A = len(contexts), len(self.action_features)
        if features.shape[:-1] not in ((rows,), (rows, A)):
            raise ValueError(
                f"policy: the feature function must return {rows}×{A}×p or {rows}×p for {rows} "
                f"contexts, not the shape {tuple(features.shape)}"
            )
        if not features.isfinite().all():
            raise ValueError("policy: the feature function returned NaN or infinity")
        return features

    def logits(self, X: Tensor, features: Tensor) -> Tensor:
        if self._n_var(features) != X.shape[1]:
            raise ValueError("policy: the feature function is not the one that X was fitted with")
        if features.ndim == 3:
            return torch.einsum("kp,tap->kat", X, features).contiguous()
        return X.unflatten(1, (-1, features.shape[1])) @ features.T


class ModuleSoftmax(PolicyClass):
    """A policy class whose logits come from a torch module, from rows×d contexts to rows×A.

    A row of X holds the module's trainable parameters. The module is copied and runs in evaluation
    mode. Searches start around its own parameters.

    Args:
        module: Any torch module.
        standardise: Whether it gets standardised contexts. In raw units, the first layer of an
            untrained module saturates, and nothing is learned.
    """

    stored = ("location", "scale")
    # One step moves all of a module's many parameters, so it must be small.
    step = 0.02

    def __init__(self, module: torch.nn.Module, *, standardise: bool = True) -> None:
        self.module, self.standardise = copy.deepcopy(module).eval(), standardise
        self.location, self.scale = np.zeros(1), np.ones(1)
        trainable = {name: p for name, p in module.named_parameters() if p.requires_grad}
        if not trainable:
            raise ValueError("policy: the module has no trainable parameters")
        self._shapes = {name: p.shape for name, p in trainable.items()}
        self._initial = torch.cat([p.detach().cpu().flatten() for p in trainable.values()]).numpy()
        self.n_var = len(self._initial)

    def fit(self, sample: Sample) -> None:
        if self.standardise:
            self.location, self.scale = location_and_scale(sample.contexts)
        probe = self.features(sample.contexts[:2])
        try:
            shape = self.logits(probe.new_tensor(self._initial)[None], probe).shape
        except RuntimeError as error:
            raise ValueError(
                f"policy: the module fails on contexts of {probe.shape[1]} features: {error}"
            ) from error
        if shape != (1, sample.n_actions, len(probe)):
            raise ValueError(f"policy: the module must return rows×{sample.n_actions} logits")

    def features(self, contexts: np.ndarray) -> Tensor:
        return torch.from_numpy((contexts - self.location) / self.scale)

    def logits(self, X: Tensor, features: Tensor) -> Tensor:
        fixed = dict(self.module.named_parameters()) | dict(self.module.named_buffers())
        fixed = {
            name: value.detach().to(X if value.is_floating_point() else X.device)
            for name, value in fixed.items()
        }

        def one(row: Tensor) -> Tensor:
            parts = row.split([shape.numel() for shape in self._shapes.values()])
            own = {k: p.view(s) for (k, s), p in zip(self._shapes.items(), parts, strict=True)}
            return torch.func.functional_call(self.module, fixed | own, features).movedim(0, -1)

        return torch.stack([one(row) for row in X])

    def box(self) -> tuple[np.ndarray, np.ndarray]:
        return self._initial - self.limit, self._initial + self.limit

    def random(self, K: int, rng: np.random.Generator) -> np.ndarray:
        return self._initial + super().random(K, rng)

    def restore(self, state: dict[str, np.ndarray]) -> None:
        # In a file of version 1 there is no state, and the module took raw contexts.
        super().restore(self.state() | state)
