"""Parsers for the values of flags, and the flags that several commands share."""

import csv
import pkgutil
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

Value = TypeVar("Value")
AddFlag = Callable[..., Any]  # takes the arguments of `ArgumentParser.add_argument`


class Keywords:
    """A set of flags, each of which goes to a library function as the keyword of the same name."""

    def __init__(self) -> None:
        self._names: list[str] = []

    def within(self, add: AddFlag) -> AddFlag:
        """Wrap an `add_argument`, so that the flags which it adds join this set."""
        return lambda *flags, **options: self._names.append(add(*flags, **options).dest)

    def of(self, arguments: Namespace) -> dict[str, Any]:
        """Return the keywords with their parsed values."""
        return {name: getattr(arguments, name) for name in self._names}


class Merge(Action):
    """Merges the dicts of a flag that may be repeated, and refuses a key that is given twice."""

    def __call__(
        self, parser: ArgumentParser, arguments: Namespace, value: Any, flag: str | None = None
    ) -> None:
        earlier = getattr(arguments, self.dest) or {}
        setattr(arguments, self.dest, once([*earlier.items(), *value.items()]))


def names(text: str) -> list[str]:
    """Split a list at its commas. As in CSV, an item in double quotes may contain commas.

    >>> names('age, "weight, kg"')
    ['age', 'weight, kg']
    """
    return [item.strip() for item in next(csv.reader([text], skipinitialspace=True)) if item]


def number(text: str) -> float:
    """Parse a decimal or a fraction."""
    above, slash, below = text.partition("/")
    try:
        return float(above) / (float(below) if slash else 1)
    except (ValueError, ZeroDivisionError):
        raise ArgumentTypeError(f"{text!r} is not a number, such as 0.25 or 1/3") from None


def mapping(
    text: str, convert: Callable[[str], Value], form: str = "ACTION=VALUE"
) -> dict[str, Value]:
    """Parse KEY=VALUE,…, where a key may contain an equals sign. An error shows the `form`."""
    pairs = [item.rpartition("=") for item in names(text)]
    if not pairs or not all(key for key, _, _ in pairs):
        raise ArgumentTypeError(f"{text!r} is not of the form {form},{form}")
    return once((key.strip(), convert(value.strip())) for key, _, value in pairs)


def once(pairs: Iterable[tuple[str, Value]]) -> dict[str, Value]:
    """Build a dict, and refuse a repeated key."""
    found = {}
    for key, value in pairs:
        if key in found:
            raise ArgumentTypeError(f"{key!r} is given twice")
        found[key] = value
    return found


def propensity(text: str) -> float | str | dict[str, float | str]:
    """Parse a number, a column or "estimate", or else a number or a column for each action.

    >>> propensity("1/4"), propensity("p"), propensity("a=1/4,b=0.75")
    (0.25, 'p', {'a': 0.25, 'b': 0.75})
    """
    return mapping(text, _number_or_name) if "=" in text else _number_or_name(text)


def _number_or_name(text: str) -> float | str:
    try:
        return number(text)
    except ArgumentTypeError:
        return text


def cost(text: str) -> dict[str, dict[str, float | str] | str]:
    """Parse a cost's name, and its number or column for each action, or its column of candidates.

    >>> cost("price:small=0,large=tokens")
    {'price': {'small': 0.0, 'large': 'tokens'}}
    """
    name, _, values = text.partition(":")
    if not name or not values:
        raise ArgumentTypeError(f"{text!r} is not of the form NAME:ACTION=COST,… or NAME:COLUMN")
    return {name.strip(): mapping(values, _number_or_name) if "=" in values else values.strip()}


def bounds(text: str) -> dict[str, tuple[float, float]]:
    """Parse an outcome's name and range.

    >>> bounds("spend:0,500")
    {'spend': (0.0, 500.0)}
    """
    name, _, values = text.rpartition(":")
    if not name or len(ends := names(values)) != 2:
        raise ArgumentTypeError(f"{text!r} is not of the form NAME:LOWEST,HIGHEST")
    return {name.strip(): (number(ends[0]), number(ends[1]))}


def limits(text: str) -> dict[str, float]:
    """Parse a limit for each of some objectives.

    >>> limits("emails=0.3,bleed=1/50")
    {'emails': 0.3, 'bleed': 0.02}
    """
    return mapping(text, number, "OBJECTIVE=LIMIT")


def features(text: str) -> dict[str, list[float]]:
    """Parse a list of numbers for each action.

    >>> features("small=1 0.5,large=4 2")
    {'small': [1.0, 0.5], 'large': [4.0, 2.0]}
    """
    return mapping(text, lambda values: [number(value) for value in values.split()])


def termination(text: str) -> tuple[str, int]:
    """Parse a termination criterion into the tuple that pymoo takes.

    >>> termination("n_gen=20")
    ('n_gen', 20)
    """
    kind, _, count = text.partition("=")
    if kind not in ("n_gen", "n_eval") or not count.isdecimal() or not int(count):
        raise ArgumentTypeError(f"{text!r} is neither n_gen=COUNT nor n_eval=COUNT")
    return kind, int(count)


def imported(text: str) -> Any:
    """Import the object that MODULE:NAME names."""
    try:
        return pkgutil.resolve_name(text)
    except (ImportError, AttributeError, ValueError) as error:
        raise ArgumentTypeError(f"{text!r} is no MODULE:NAME that Python finds: {error}") from None


# Keywords of `add_argument` that the commands share.
COLUMNS: dict[str, Any] = {"type": names, "action": "extend", "default": [], "metavar": "COLUMNS"}
AVAILABLE: dict[str, Any] = {
    "type": partial(mapping, convert=str),
    "metavar": "ACTION=COLUMN,…",
    "help": "columns of yes or no, for actions that are not on offer in every row",
}
FORMATS = "delimited text, JSON Lines, xlsx, Stata, Arrow, or Parquet (also a folder)"


def add_file_options(add: AddFlag) -> None:
    """Add the flags that say how a file is read."""
    add("--encoding", default="utf-8", help="that of a text file, such as cp1252 (default: utf-8)")
    ambiguous = "'.' or ',', where the file does not show which 1,234 or 1.234 means"
    add("--decimal", choices=[".", ","], metavar="MARK", help=ambiguous)
    add("--sheet", metavar="NAME", help="the sheet, where a workbook has several tables")


def file_options(arguments: Namespace) -> dict[str, Any]:
    """Return the values of those flags, as keywords of `read_table`."""
    return {name: getattr(arguments, name) for name in ("encoding", "decimal", "sheet")}


def check_new(out: Path | None, overwrite: bool) -> None:
    """Refuse, before the work starts, an output file that exists and may not be replaced."""
    if out is not None and out.exists() and not overwrite:
        raise ValueError(f"{out} exists; choose another --out, or pass --overwrite")
