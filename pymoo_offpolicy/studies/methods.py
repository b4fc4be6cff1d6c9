"""The methods that a study compares: each is an estimator, a policy class and an algorithm."""

import re
from typing import NamedTuple

from pymoo_offpolicy.estimators import Estimator
from pymoo_offpolicy.policies import PolicyClass
from pymoo_offpolicy.studies.components import SPECIFICATION, describe

DEFAULT_ESTIMATOR, DEFAULT_POLICY = "pessimistic-model", "forecast"
SYNTAX = re.compile(rf"(?:(.*)=)?({SPECIFICATION})/({SPECIFICATION})/({SPECIFICATION})", re.DOTALL)


class Method(NamedTuple):
    """A labelled combination of an estimator, a policy class and an algorithm.

    Each of the three is a registered name, optionally with keyword arguments, as in
    "pessimistic-ips(beta=0.5)". The estimator and the policy class may also be objects.
    """

    label: str
    estimator: str | Estimator
    policy: str | PolicyClass
    algorithm: str

    @property
    def title(self) -> str:
        """The label, followed by the estimator and the policy class unless they are the defaults.

        Tables and plots show this, because a score depends on all three parts of a method.

        >>> METHODS["NSGA-II"].title, METHODS["default"].title
        ('NSGA-II (ips, bilinear)', 'default')
        """
        parts = describe(self.estimator), describe(self.policy)
        changed = [part for part in parts if part not in (DEFAULT_ESTIMATOR, DEFAULT_POLICY)]
        if not changed or self.label.startswith("/".join(parts)):
            return self.label
        return f"{self.label} ({', '.join(dict.fromkeys(changed))})"

    def described(self) -> "Method":
        """Return the method with each object replaced by its description, as a folder stores it."""
        return Method(*map(describe, self))


# The learning rates and populations are those with the best mean share in the preset "tuning".
METHODS = {
    method.label: method
    for method in [
        Method("default", DEFAULT_ESTIMATOR, DEFAULT_POLICY, "pesshvi"),
        Method("ridge-sweep", "ridge", "ridge", "sweep"),
        Method("context-free", DEFAULT_ESTIMATOR, "mixture", "best-mixtures"),
        Method("most-logged", "ips", "mixture", "most-logged"),
        Method("pessHVI", "pessimistic-ips", "bilinear", "pesshvi-plain(learning_rate=3)"),
        Method("meanHVI", "ips", "bilinear", "pesshvi-plain(learning_rate=3)"),
        Method("EHVI", "ips", "bilinear", "ehvi(learning_rate=10)"),
        Method("NSGA-II", "ips", "bilinear", "nsga2(pop_factor=50)"),
        Method("SMS-EMOA", "ips", "bilinear", "smsemoa(pop_factor=50)"),
        Method("NSGA-III", "ips", "bilinear", "nsga3"),
        Method("MOEA/D", "ips", "bilinear", "moead"),
        Method("Random", "ips", "bilinear", "random"),
        Method("pessGreedy", "pessimistic-ips", "bilinear", "greedy"),
        Method("meanGreedy", "ips", "bilinear", "greedy"),
    ]
}


def as_method(method: str | Method) -> Method:
    """Check a `Method`, look up a label in `METHODS`, or parse [LABEL=]ESTIMATOR/POLICY/ALGORITHM.

    >>> as_method("capped=ips(clip=10)/bilinear/nsga2")
    Method(label='capped', estimator='ips(clip=10)', policy='bilinear', algorithm='nsga2')
    """
    if isinstance(method, str):
        if match := SYNTAX.fullmatch(method):
            label, *parts = match.groups()
            method = Method(label or "/".join(parts), *parts)
        else:
            method = METHODS.get(method, method)
    if not isinstance(method, Method):
        raise ValueError(
            f"method {method!r} is neither [LABEL=]ESTIMATOR/POLICY/ALGORITHM nor one of "
            f"{', '.join(METHODS)}"
        )
    if not isinstance(method.label, str) or not method.label or not method.label.isprintable():
        raise ValueError(f"a method's label must be one line of text, not {method.label!r}")
    kinds = {"estimator": str | Estimator, "policy": str | PolicyClass, "algorithm": str}
    for part, kind in kinds.items():
        if not isinstance(given := getattr(method, part), kind):
            raise ValueError(
                f"the {part} of method {method.label!r} cannot be {given!r}: give a registered "
                "name, or an Estimator or PolicyClass object for those two parts"
            )
    return method
