"""The stated format of a rule: a tree of JSON whose leaves name arrays."""

from dataclasses import fields
from typing import Any

import numpy as np

from pymoo_offpolicy.serving import (
    categories,
    effects,
    features,
    model,
    rules,
    summary,
    terms,
    tree,
)

# Each part's name in a file, and the keys of its fields, in their order. These never change. A new
# key goes last and has a default, so that earlier files still open.
PARTS: dict[str, tuple[Any, str]] = {
    "constant": (rules.Constant, "preferences"),
    "linear": (rules.Linear, "weights location scale"),
    "weighted-forecasts": (rules.WeightedForecasts, "model centre weights intercepts slopes"),
    "tree": (tree.Tree, "root fallbacks restricted informed"),
    "branch": (tree.Branch, "question yes no"),
    "leaf": (tree.Leaf, "action share"),
    "threshold": (tree.Threshold, "column feature indicator value above binary component"),
    "membership": (tree.Membership, "column feature coded positions labels"),
    "external": (rules.External, "class state"),
    "linear-model": (model.LinearForecast, "weights location scale"),
    "stack": (
        model.StackedForecast,
        "basis propensity terms weights adjustments centre scale baseline effects",
    ),
    "basis": (features.Basis, "location scale centres projection additive"),
    "additive-basis": (features.AdditiveBasis, "inputs centres projection means"),
    "propensity": (features.PropensityModel, "weights lowest highest"),
    "regression": (terms.Regression, "weights"),
    "ridge-function": (terms.RidgeFunction, "on-context on-action offset descriptions values"),
    "networks": (terms.Networks, "gates first first-bias second second-bias common heads"),
    "boosted-trees": (terms.Trees, "features thresholds questions leaves"),
    "ramps": (effects.HingeProducts, "features lows highs zeros"),
    "baseline": (effects.Baseline, "ramps weights logistic floors spans"),
    "effects": (effects.Effects, "ramps weights shares frequencies"),
    "margin": (model.Margin, "widths rows borrowed-rows local-weight"),
    "support": (model.Support, "weights worst"),
    "summary": (summary.Summary, "low high variety"),
    "mixed-model": (categories.MixedForecast, "model kept levels effects gaps worst"),
    "slot-model": (model.SlotForecast, "model intercepts slopes"),
    "lookup": (categories.Lookup, "code table feature centre"),
    "recoded": (categories.Recoded, "rule lookups"),
}


def describe(value: Any, arrays: dict[str, np.ndarray], path: str = "rule") -> Any:
    """`value` in types that JSON can hold. Its arrays are put in `arrays`, under their paths."""
    if isinstance(value, np.ndarray | np.generic):
        arrays[path] = np.asarray(value)
        return {"array": path}
    if isinstance(value, tuple | list):
        return [describe(each, arrays, f"{path}/{i}") for i, each in enumerate(value)]
    if isinstance(value, dict):
        return {"named": {k: describe(each, arrays, f"{path}/{k}") for k, each in value.items()}}
    if value is None or isinstance(value, str | int | float):
        return value
    for name, (kind, keys) in PARTS.items():
        if isinstance(value, kind):
            own = zip(keys.split(), fields(kind), strict=True)
            return {"part": name} | {
                key: describe(getattr(value, field.name), arrays, f"{path}/{key}")
                for key, field in own
            }
    raise ValueError(
        f"this policy follows a reward model of your own ({type(value).__name__}), which is code "
        "and not arrays, so it can be neither saved nor exported. Learn with policy='tree' or "
        "policy='per-action', which the model guides but which do not need it to act, or keep the "
        "policy in Python with pickle or joblib"
    )


def rebuild(description: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Undo `describe`. What is missing or unknown is a KeyError or a TypeError."""
    match description:
        case {"part": name, **given}:
            kind, keys = PARTS[name]
            names = dict(zip(keys.split(), (field.name for field in fields(kind)), strict=True))
            return kind(**{names[str(key)]: rebuild(each, arrays) for key, each in given.items()})
        case {"array": path}:
            return arrays[path]
        case {"named": named}:
            return {key: rebuild(each, arrays) for key, each in named.items()}
        case list():
            return tuple(rebuild(each, arrays) for each in description)
    return description
