"""The prior of the Bayesian regression: which terms it has, and how large each is expected to be.

The terms form a functional ANOVA decomposition of the reward (Wahba 1990): main effects of the
context, main effects of the action's description, and tensor products of the two.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pymoo_offpolicy.models.default.basis import Expansion

# The prior variance of a coefficient, for a reward of variance 1, by the family of the action's
# property and that of the context's feature. The evidence revises each of them. A term of the
# family "own" has a separate coefficient for each action.
VARIANCES = {
    ("own", "constant"): 0.002,
    ("own", "linear"): 0.0005,
    ("own", "kernel"): 0.0005,
    ("own", "additive"): 0.0002,
    ("own", "propensity"): 1e-12,
    ("constant", "constant"): 100.0,
    ("constant", "linear"): 0.01,
    ("constant", "kernel"): 0.005,
    ("constant", "additive"): 0.005,
    ("constant", "propensity"): 0.04,
    ("constant", "ridge"): 0.005,
    ("popularity", "constant"): 0.02,
    ("linear", "constant"): 0.01,
    ("square", "constant"): 0.012,
    ("kernel", "constant"): 0.003,
    ("additive", "constant"): 0.002,
    ("linear", "linear"): 0.0005,
    ("additive", "additive"): 0.005,
}
# The smallest shared terms are left out, until each has this many rows, and A·S² is within this.
ROWS_PER_TERM, MAX_SHARED_WORK = 8, 2**22


@dataclass(frozen=True)
class Columns:
    """The rows×D values of some features, with the family and the group of each (D)."""

    values: np.ndarray
    families: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(cls, expansion: Expansion, scores: np.ndarray) -> Self:
        """Give the features of rows×d standardised values."""
        return cls(expansion.basis.features(scores), expansion.families, expansion.groups)

    def extended(self, values: np.ndarray, family: str, groups: np.ndarray | int = 0) -> Self:
        """Append columns of one `family`, whose own `groups` are numbered from 0."""
        groups = np.append(self.groups, len(self.groups) + groups)
        families = np.append(self.families, [family] * (len(groups) - len(self.groups)))
        return type(self)(np.column_stack([self.values, values]), families, groups)


@dataclass(frozen=True)
class Prior:
    """An action's weights on D features are its own, plus those of S terms that actions share.

    A shared term is the product of one feature of the row and one property of the action. A row's
    features are those of its context, its action's propensity score, and any ridge functions.
    Each of the D + S terms belongs to a kind, which is a key of `VARIANCES`, and to a group. The
    terms of a group, such as the products of one context value and one action feature, share a
    factor on their kind's variance. Fitting these factors is automatic relevance determination.
    """

    columns: np.ndarray  # S: the row's feature in each shared term
    loadings: np.ndarray  # A×S: the action's property in each shared term
    kinds: np.ndarray  # D + S
    groups: np.ndarray  # D + S
    variances: np.ndarray  # one for each kind

    @classmethod
    def of(cls, context: Columns, action: Columns, n_rows: int) -> Self:
        """Choose the terms, from the features of some contexts and the properties of A actions."""
        kinds, variances = list(VARIANCES), np.array(list(VARIANCES.values()))
        terms = [
            np.meshgrid(
                np.flatnonzero(action.families == of_action),
                np.flatnonzero(context.families == of_context),
                kind,
            )
            for kind, (of_action, of_context) in enumerate(kinds)
        ]
        properties, columns, shared = np.hstack([np.reshape(each, (3, -1)) for each in terms])
        of_actions, of_contexts = (np.square(each.values).mean(0) for each in (action, context))
        sizes = variances[shared] * of_actions[properties] * of_contexts[columns]
        most = min(int((MAX_SHARED_WORK / len(action.values)) ** 0.5), 1 + n_rows // ROWS_PER_TERM)
        ranks = np.argsort(-np.float32(sizes), kind="stable").argsort()
        # Projection pursuit has already shown that its terms are needed.
        kept = ((ranks < most) & (sizes > 0)) | (context.families[columns] == "ridge")
        properties, columns = properties[kept], columns[kept]
        own = [kinds.index(("own", family)) for family in context.families if family != "ridge"]
        pairs = (1 + action.groups[properties]) * len(context.groups) + context.groups[columns]
        groups = np.unique(np.append(context.groups[: len(own)], pairs), return_inverse=True)[1]
        loadings = action.values[:, properties]
        return cls(columns, loadings, np.append(own, shared[kept]), groups, variances)
