"""A misspelt keyword gets the same message from every public name."""

import inspect
from dataclasses import is_dataclass

import pytest
from pymoo.core.algorithm import Algorithm

import pymoo_offpolicy
from pymoo_offpolicy.estimators import Estimator
from pymoo_offpolicy.models import FittedModel, RewardModel
from pymoo_offpolicy.policies import PolicyClass
from pymoo_offpolicy.reports import ESRReport

# The package calls the methods of these, and users do not.
COMPONENTS = Algorithm, Estimator, PolicyClass, RewardModel


def defined_in(module):
    own = [n for n, x in vars(module).items() if getattr(x, "__module__", "") == module.__name__]
    return [name for name in own if not name.startswith("_")]


def public(module):
    for name in getattr(module, "__all__", None) or defined_in(module):
        found = getattr(module, name)
        if inspect.ismodule(found):
            yield from public(found)
        elif inspect.isfunction(found) or (inspect.isclass(found) and found is not FittedModel):
            yield found


def callables():
    """Functions, methods and constructors, but for those of mere records."""
    for found in [*public(pymoo_offpolicy), ESRReport]:
        if not (inspect.isabstract(found) or is_dataclass(found) or hasattr(found, "_fields")):
            yield found.__name__, found
        if inspect.isclass(found) and not issubclass(found, COMPONENTS):
            for name, method in inspect.getmembers(found, inspect.isroutine):
                ours = str(getattr(method, "__module__", "")).startswith("pymoo_offpolicy")
                if ours and not name.startswith("_") and keywords(method):
                    yield f"{found.__name__}.{name}", method


def keywords(function):
    parameters = inspect.signature(function).parameters.values()
    named = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    return [name for name in named if name != "self"]


CALLABLES = dict(callables())


@pytest.mark.parametrize("name", CALLABLES)
def test_a_misspelt_keyword_is_named_with_what_was_meant(name):
    function = CALLABLES[name]
    meant = max(keywords(function), key=len, default="")
    hint = f"; did you mean '{meant}'\\?" if meant else ""
    with pytest.raises(ValueError, match=f"^[\\w.]+ has no argument '{meant}_'{hint}$"):
        function(*["log.csv"] * (name in ("Logs.read", "Logs.scan")), **{f"{meant}_": None})
