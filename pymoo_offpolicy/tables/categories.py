"""Which cells stand for which category. Python, ONNX and SQL all match categories by this index."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pymoo_offpolicy.tables.labels import YES_NO, Labels, key, numeral, plain

LARGEST_EXACT = 2**53
"""A double holds every whole number below this one, and not all of the larger ones."""


class CategoryIndex(Labels):
    """Finds a category's position by any spelling, and a fraction in either precision.

    A runtime that cannot call `find` looks its cells up in `numbers` or in `spellings`.

    >>> index = CategoryIndex([0.1, 0.5])
    >>> index.find("0.50"), index.find(float(np.float32(0.1))), index.find(0.11)
    (1, 0, None)
    """

    def __init__(self, categories: Sequence[Any]) -> None:
        super().__init__(categories)
        self.categories = categories
        self.exact = {label: j for j, label in enumerate(categories)}

    def find(self, label: Any) -> int | None:
        """Give the position of the category that `label` stands for, or None."""
        if (position := super().find(label)) is not None or not self.numbers:
            return position
        return self.numbers.get(float(numeral(label) or "nan"))

    @cached_property
    def numbers(self) -> dict[float, int]:
        """Each double that stands for a category, with that category's position.

        This is empty unless doubles can hold all of the categories. A fraction also goes by its
        value in single precision, unless two categories share that value.
        """
        if any(isinstance(c, str) or abs(c) >= LARGEST_EXACT for c in self.categories):
            return {}
        singles = np.array(self.categories, np.float32)
        counts = Counter(singles.tolist())
        rounded = {
            number: j
            for j, single in enumerate(singles)
            if self.categories[j] % 1 and counts[float(single)] == 1
            for number in (float(single), plain(single))
        }
        return rounded | {float(label): j for label, j in self.exact.items()}

    @cached_property
    def spellings(self) -> dict[str, int]:
        """The usual texts that `find` takes for a category, each with that category's position.

        They are the labels as logged and in lower, upper and title case, in composed and decomposed
        Unicode, with the words for yes and no, whole numbers as floats, and dates as midnight.
        """
        texts = {text for c in self.categories for text in (str(c), key(c), numeral(c)) if text}
        texts |= {" ".join(text.split()) for text in texts} | {*YES_NO, "0", "1"}
        texts |= {f"{text}.0" for text in texts if text.lstrip("-").isdigit()}
        texts |= {f"{text} 00:00:00" for text in texts if text.count("-") == 2}
        cases = str.lower, str.upper, str.title, str.capitalize
        texts |= {case(text) for text in texts for case in cases}
        texts |= {unicodedata.normalize(form, text) for text in texts for form in ("NFC", "NFD")}
        return {text: j for text in sorted(texts) if (j := self.find(text)) is not None}


ANSWERS = CategoryIndex([False, True])
"""The index of a yes-or-no column, in which no has the position 0 and yes the position 1."""
