"""What a column's heading says, where its values cannot tell an id or a time from an outcome."""

import re
from typing import Any

ID = (
    r"\b(u?u?id|cust|key)\b|customer|user|client|patient|account|member|household|person"
    r"|subscriber|visitor|session|cookie|device"
)
TIME = (
    r"^(day|week|month|year|hour|date|time|timestamp|period|wave|phase|batch|round)"
    r"( (id|no|number|index))?$"
)
# These come after the decision, even as dates.
LATER = r"\b(next|until|end|return|churn|cancel|conver|closed|resolved|death|discharge|follow)"
OUTCOME = (
    r"\b(spen[dt]|revenue|sales|profit|margin|paid|price|cost|amount|value|score|reward|outcome"
    r"|click|open|visit|purchase|bought|order|duration|status|result)"
)


def says(heading: Any, pattern: str) -> bool:
    """Search the heading's words, in lower case and set apart by spaces.

    >>> says("shopperId", ID), says("paid", ID), says("Week_No", TIME)
    (True, False, True)
    """
    words = re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", str(heading))
    return re.search(pattern, " ".join(words).lower()) is not None
