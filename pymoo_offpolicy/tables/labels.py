"""Matching the labels of actions, categories and columns across different spellings."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

YES_NO = {"yes": "1", "no": "0", "true": "1", "false": "0", "y": "1", "n": "0"}
YES_NO |= {"t": "1", "f": "0"}  # PostgreSQL writes booleans so.
# A comma before exactly three digits may be a thousands separator, so it is not a decimal mark.
_NUMERAL = re.compile(r"[+-]?[0-9]{1,20}(\.[0-9]{0,20}|,(?![0-9]{3}$)[0-9]{1,20})?")
# A whole number with a decimal point, and a date with a time of midnight, have a shorter spelling.
_PADDED = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0|([0-9]{4}-[0-9]{2}-[0-9]{2})[ t]00:00:00")


def plain(value: Any) -> Any:
    """Turn a NumPy scalar into Python's own. A single-precision 0.1 stays 0.1."""
    if isinstance(value, np.floating):
        return float(str(value))
    return value.item() if isinstance(value, np.number | np.bool_ | np.character) else value


def storable(label: Any) -> str | int | float:
    """Convert a label to a type that JSON can store. A date, for example, becomes its text."""
    label = plain(label)
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    return label if isinstance(label, str | int | float) else str(label)


def several(names: Any) -> list[Any]:
    """Take one name, or any collection of them, as a list."""
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def listed(values: Sequence[Any]) -> str:
    """Format the first 20 `values` for a message."""
    return ", ".join(f"{value!r:.40}" for value in values[:20]) + ", …" * (len(values) > 20)


def folded(value: Any) -> str:
    """Return `value` as text, case-folded, in Unicode NFC, and with single spaces between words."""
    return " ".join(unicodedata.normalize("NFC", str(value)).casefold().split())


def key(label: Any) -> str:
    """Return the canonical text of a label, which all its spellings share.

    >>> [key(label) for label in [1, 1.0, " 1.0", True, "01", "1.10", "Mail "]]
    ['1', '1', '1', '1', '01', '1.10', 'mail']
    """
    label = storable(label)
    text = folded(int(label) if isinstance(label, bool) else label)
    return padded[1] or padded[2] if (padded := _PADDED.fullmatch(text)) else text


def numeral(label: Any) -> str | None:
    """Return the shortest spelling of the number that a label stands for, if any."""
    text = key(label)
    return (
        f"{Decimal(text.replace(',', '.')).normalize() + 0:f}" if _NUMERAL.fullmatch(text) else None
    )


def synonyms(keys: Iterable[str]) -> dict[str, str]:
    """Map the words for yes and no to canonical keys, if the `keys` are those of a yes/no column.

    "N" and "NO" are one label in a column that also holds "Y", and two in a column of countries.
    The letters "t" and "f" count only in a column of nothing but answers, without "y" or "n".
    """
    keys = set(keys) - {""}
    if keys <= {*YES_NO, "0", "1"} and not (keys & {"t", "f"} and keys & {"y", "n"}):
        return YES_NO
    words = {word: digit for word, digit in YES_NO.items() if word not in ("t", "f")}
    if {words.get(text) for text in keys} >= {"0", "1"}:
        answers = words | {digit: digit for digit in "01" if digit not in keys}
        return {word: "yes" if digit == "1" else "no" for word, digit in answers.items()}
    return {}


class Labels:
    """Looks up labels among the `known` ones, whatever their spelling or type.

    Programs drop the zeros of "007" and "1.10", so 7 and 1.1 find these, unless that is ambiguous.

    >>> labels = Labels(["1.1", "1.10", "007", "Mail"])
    >>> [labels.find(label) for label in ["1.10", 1.1, 7, " MAIL", "1.100"]]
    [1, 0, 2, 3, None]
    """

    def __init__(self, known: Iterable[Any]) -> None:
        known = list(known)
        keys, numerals = [key(label) for label in known], [numeral(label) for label in known]
        self._synonyms, counts = synonyms(keys), Counter(numerals)
        shortened = {text: j for j, text in enumerate(numerals) if text and counts[text] == 1}
        answers = {self._synonyms[text]: j for j, text in enumerate(keys) if text in self._synonyms}
        self._texts = shortened | answers | {text: j for j, text in enumerate(keys)}
        self._numbers = {text: j for text, j in shortened.items() if not isinstance(known[j], str)}

    def find(self, label: Any) -> int | None:
        """Return the label's position, or None."""
        text = key(label)
        for spelling in text, self._synonyms.get(text):
            if spelling in self._texts:
                return self._texts[spelling]
        return self._numbers.get(numeral(label) or "")


def by_action(
    values: Mapping[Any, Any], action_names: Sequence[Any], what: str, *, optional: int = 0
) -> list[Any]:
    """List a dict's values by `action_names`. Up to `optional` may be absent, and are None."""
    labels, given = Labels(action_names), {}
    for action, value in values.items():
        if (position := labels.find(action)) is None:
            raise ValueError(
                f"{what}: unknown action {plain(action)!r}; the actions are {listed(action_names)} "
                "(list any that were never logged in action_names)"
            )
        given[position] = value
    if len(given) < len(values):
        raise ValueError(f"{what}: an action is given twice among {listed(list(values))}")
    if len(absent := [name for j, name in enumerate(action_names) if j not in given]) > optional:
        raise ValueError(f"{what}: nothing is given for the action {listed(absent)}")
    return [given.get(j) for j in range(len(action_names))]
