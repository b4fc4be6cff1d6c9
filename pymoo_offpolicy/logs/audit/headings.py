"""Patterns in headings that mark a column as an id, a time or an outcome, if its values cannot."""

import re
from collections.abc import Hashable

ID = (
    r"\b(u?u?id|cust|key)\b|customer|user|client|patient|account|member|household|person"
    r"|subscriber|visitor|session|cookie|device"
)
TIME = (
    r"^(day|week|month|year|hour|date|time|timestamp|period|wave|phase|batch|round)"
    r"( (id|no|number|index))?$"
)
# A column with such a heading is recorded after the decision, even if it holds dates.
LATER = r"\b(next|until|end|return|churn|cancel|conver|closed|resolved|death|discharge|follow)"
OUTCOME = (
    r"\b(spen[dt]|revenue|sales|profit|margin|paid|price|cost|amount|value|score|reward|outcome"
    r"|click|open|visit|purchase|bought|order|duration|status|result)"
)


def says(heading: Hashable, pattern: str) -> bool:
    """Tell whether `pattern` matches the heading, split into lower-case words.

    >>> says("shopperId", ID), says("paid", ID), says("Week_No", TIME)
    (True, False, True)
    """
    words = re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", str(heading))
    return re.search(pattern, " ".join(words).lower()) is not None
