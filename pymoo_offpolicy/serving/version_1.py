"""Reading files of version 1, which hold a policy class's name, its arrays and a row of X."""

from dataclasses import replace

import numpy as np

from pymoo_offpolicy.serving.features import Basis, PropensityModel
from pymoo_offpolicy.serving.model import Margin, StackedForecast, Support, Term
from pymoo_offpolicy.serving.rules import External, Linear, Rule, WeightedForecasts
from pymoo_offpolicy.serving.terms import Networks, Regression, Trees
from pymoo_offpolicy.tables.encoding import Encoding


def rule_of(name: str | None, arrays: dict[str, np.ndarray]) -> Rule | External:
    """Build the rule that decides as the file did."""
    x = arrays["parameters"]
    state = {k.removeprefix("state/"): v for k, v in arrays.items() if k.startswith("state/")}
    if name == "forecast":
        e, m = len(state["weights"]), len(state["spread"])
        weights = np.exp(x[:m]) / state["spread"]
        intercepts = x[m:] + weights[e:] @ state["known_gains"]
        return WeightedForecasts(_model(state), np.zeros(e), weights[:e], intercepts)
    if name in ("per-action", "ridge"):
        return Linear(x.reshape(-1, len(state["scale"]) + 1), state["location"], state["scale"])
    if name == "bilinear":
        d = len(x) // (state["action_features"].shape[1] + 1) - 1
        weights = state["action_features"] @ x[d:-1].reshape(d + 1, -1).T
        return Linear(weights, np.zeros(d), np.ones(d))
    return External(name, state)


def encoding_of(described: dict, arrays: dict[str, np.ndarray]) -> Encoding:
    """Read the encoding. The file has no median for a complete column, so its mean is used."""
    means = arrays.get("state/basis.location", arrays.get("state/location"))
    columns = [
        c if c.missing else replace(c, fill=None if means is None else float(means[own.start]))
        for c, own in Encoding.from_dict(described).layout
    ]
    return Encoding(columns, by_name=described["by_name"])


def _model(state: dict[str, np.ndarray]) -> StackedForecast:
    """Build the reward model. Its forecasts stay standardised, as the stored weights expect."""

    def under(prefix: str, keys: str) -> list[np.ndarray]:
        return [state[f"{prefix}.{key}"] for key in keys.split()]

    terms: list[Term] = [Regression(state["weights"])]
    if "network.gates" in state:
        keys = "gates first first_bias second second_bias common heads"
        terms.append(Networks(*under("network", keys)))
    if "trees.leaves" in state:
        terms.append(Trees(*under("trees", "features thresholds questions leaves")))
    m, limits = len(state["weights"]), state["logger.familiarity_range"].tolist()
    margin = Margin(1.5 * state["noise"], float(state["n_rows"]), 10.0, float(state["trust"]))
    location, scale, centres, projection = under("basis", "location scale centres projection")
    return StackedForecast(
        Basis(location, scale, centres, projection),
        PropensityModel(state["logger.familiarity_weights"], *limits),
        tuple(terms),
        np.ones((len(terms), m)),
        (margin, Support(state["logger.blocked_weights"], state["worst"])),
        np.zeros(m),
        np.ones(m),
    )
