"""Components of a study that are named in text, such as "pessimistic-ips(beta=0.5)"."""

import ast
import inspect
import re
from reprlib import recursive_repr
from typing import Any

from pymoo_offpolicy._util import registry

# A registered name, optionally followed by keyword arguments in parentheses.
SPECIFICATION = r"[^=/()]+(?:\([^()]*\))?"


def parse(specification: str) -> tuple[str, dict[str, Any]]:
    """Split a specification into its registered name and its keyword arguments.

    The values must be Python literals, so reading a study's folder never runs code.

    >>> parse("pessimistic-ips(beta=0.5, sigma=1)")
    ('pessimistic-ips', {'beta': 0.5, 'sigma': 1})
    """
    name, parenthesis, arguments = specification.partition("(")
    if not parenthesis:
        return name, {}
    try:
        match ast.parse(f"call({arguments}", mode="eval").body:
            case ast.Call(func=ast.Name(), args=[], keywords=keywords):
                return name, {str(each.arg): ast.literal_eval(each.value) for each in keywords}
    except (SyntaxError, ValueError):
        pass
    raise ValueError(f"{specification!r} is not NAME(KEYWORD=VALUE, ...) with literal values")


def build(group: str, component: Any, **arguments: Any) -> Any:
    """Call the entry point of `group` that a specification names. An object is returned as is."""
    if not isinstance(component, str):
        return component
    name, options = parse(component)
    return registry.load(group, name)(**arguments, **options)


def describe(component: object) -> str:
    """Return a specification unchanged, and for an object its class and public attributes.

    >>> from pymoo_offpolicy import PessimisticIPS
    >>> describe(PessimisticIPS(beta=0.5))
    'PessimisticIPS(beta=0.5, sigma=1.0)'
    """
    if isinstance(component, str):
        return component
    # Memory addresses differ between processes, and would prevent a study from being resumed.
    return " ".join(re.sub(r" at 0x\w+", "", _representation(component)).split())


@recursive_repr()
def _representation(value: object) -> str:
    if inspect.isroutine(value):
        return value.__qualname__
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_representation, value))}]"
    if type(value).__repr__ is not object.__repr__:
        return repr(value)
    public = {key: each for key, each in getattr(value, "__dict__", {}).items() if key[0] != "_"}
    attributes = (f"{key}={_representation(each)}" for key, each in public.items())
    return f"{type(value).__name__}({', '.join(attributes)})"
