"""Reading a saved policy. Only a policy class that brings its own code imports torch."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy.serving import version_1
from pymoo_offpolicy.serving.archive import read_archive
from pymoo_offpolicy.serving.categories import Recoded
from pymoo_offpolicy.serving.format import rebuild
from pymoo_offpolicy.serving.policy import Policy
from pymoo_offpolicy.serving.ranking import RankingPolicy
from pymoo_offpolicy.serving.rules import External, Rule
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.provenance import Provenance
from pymoo_offpolicy.tables.requests import RequestEncoding

if TYPE_CHECKING:
    from pymoo_offpolicy.policies.custom import PolicyLike


@strict_keywords
def load_policy(path: str | os.PathLike, policy: "PolicyLike | None" = None) -> Policy:
    """Read what `Policy.save` wrote. Nothing in the file is run as code.

    Args:
        path: The policy's file.
        policy: The feature function, module or unregistered class that it was fitted with, if any.
    """
    header, arrays = read_archive(path)
    try:
        if header["version"] == 1:
            rule = version_1.rule_of(header["class"], arrays)
            encoding = version_1.encoding_of(header["encoding"], arrays)
        else:
            rule = rebuild(header["rule"], arrays)
            encoding = (RequestEncoding if header.get("slots") else Encoding).from_dict(
                header["encoding"]
            )
        own = rule.rule if isinstance(rule, Recoded) else rule
        if isinstance(own, External) and own.name is None:
            if policy is None:
                raise ValueError(
                    f"{path} was fitted with your own feature function, module or class: pass it "
                    "again as policy="
                )
        elif policy is not None:
            raise ValueError(f"{path} holds its own class: leave policy= out")
        if isinstance(own, External):
            own = _with_code(own.name or policy, own.state, arrays["parameters"], path)
            rule = replace(rule, rule=own) if isinstance(rule, Recoded) else own
        if not isinstance(rule, Rule):
            raise TypeError("it holds no rule")
        kind: type[Policy] = RankingPolicy if header.get("slots") else Policy
        loaded = kind(
            header["name"],
            header["action_names"],
            rule,
            encoding,
            Provenance.from_dict(header["provenance"]),
            arrays["parameters"],
            rebuild(header.get("contexts"), arrays),
            dict(zip(header["action_names"], header.get("available_columns", ()), strict=False)),
            None if header.get("allowed") is None else np.array(header["allowed"]),
            n_slots=header.get("slots"),
        )
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is a damaged policy file: {error!r}") from error
    if "id" in header:
        loaded.id = header["id"]
    return loaded


def _with_code(policy: "PolicyLike | None", state: dict, x: np.ndarray, path: object) -> Rule:
    from pymoo_offpolicy.policies.custom import as_policy_class

    policy_class = as_policy_class(policy)
    policy_class.restore(state)
    if getattr(policy_class, "n_var", len(x)) != len(x):
        raise ValueError(f"policy has {policy_class.n_var} parameters, but {path} holds {len(x)}")
    return policy_class.rule(x)
