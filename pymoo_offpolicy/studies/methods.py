"""What a study compares."""

from typing import NamedTuple


class Method(NamedTuple):
    """A label for an estimator, a policy class and an algorithm, each by its registered name."""

    label: str
    estimator: str
    policy: str
    algorithm: str


METHODS = {
    method.label: method
    for method in [
        Method("default", "pessimistic-model", "forecast", "pesshvi"),
        Method("ridge-sweep", "ridge", "ridge", "sweep"),
        Method("pessHVI", "pessimistic-ips", "bilinear", "pesshvi-plain"),
        Method("meanHVI", "ips", "bilinear", "pesshvi-plain"),
        Method("EHVI", "ips", "bilinear", "ehvi"),
        Method("NSGA-II", "ips", "bilinear", "nsga2"),
        Method("SMS-EMOA", "ips", "bilinear", "smsemoa"),
        Method("NSGA-III", "ips", "bilinear", "nsga3"),
        Method("MOEA/D", "ips", "bilinear", "moead"),
        Method("Random", "ips", "bilinear", "random"),
        Method("pessGreedy", "pessimistic-ips", "bilinear", "greedy"),
        Method("meanGreedy", "ips", "bilinear", "greedy"),
    ]
}


def as_method(method: str | Method) -> Method:
    """A method from one of `METHODS`, or from [LABEL=]ESTIMATOR/POLICY/ALGORITHM.

    >>> as_method("robust=dr/bilinear/nsga2")
    Method(label='robust', estimator='dr', policy='bilinear', algorithm='nsga2')
    """
    if isinstance(method, str):
        label, _, names = method.rpartition("=")
        if names.count("/") == 2:
            method = Method(label or names, *names.split("/"))
        else:
            method = METHODS.get(method, method)
    if not isinstance(method, Method) or not all(isinstance(part, str) for part in method):
        raise ValueError(
            f"method {method!r} is neither [LABEL=]ESTIMATOR/POLICY/ALGORITHM nor one of "
            f"{', '.join(METHODS)}"
        )
    if not method.label or not method.label.isprintable():
        raise ValueError(f"a method's label must be one line of text, not {method.label!r}")
    return method
