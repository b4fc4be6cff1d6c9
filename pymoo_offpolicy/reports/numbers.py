"""Numbers as text. Each keeps its sign and at least two significant digits."""

import math

import numpy as np
import pandas as pd

# A number with more leading zeros than this is written with an exponent.
MOST_DECIMALS = 6


def figure(value: float, decimals: int = 0, *, signed: bool = False) -> str:
    """Write a number with so many `decimals`, or with more if it would lose its leading digits.

    >>> figure(0.25, 3), figure(-0.005, 2, signed=True), figure(12345.6), figure(3.1e-12, 2)
    ('0.250', '-0.0050', '12,346', '3.1e-12')
    """
    sign = "+" if signed else ""
    if value == 0:
        return "0"
    if (needed := _decimals(value)) > max(decimals, MOST_DECIMALS):
        return f"{value:{sign}.1e}"
    return f"{value:{sign},.{max(decimals, needed)}f}"


def rounded(value: float, rounding: np.ufunc = np.rint, *, signed: bool = False) -> str:
    """Write a number with exactly two significant digits.

    >>> rounded(123_456), rounded(0.01234, np.ceil), rounded(-np.inf)
    ('120,000', '0.013', '-inf')
    """
    if value and math.isfinite(value):
        unit = 10.0 ** (math.floor(math.log10(abs(value))) - 1)
        value = rounding(round(value / unit, 9)) * unit
    return figure(value, signed=signed)


def percent(share: float) -> str:
    """Write a share in percent. Only a whole reads as 100%.

    >>> percent(0.283), percent(0.0061), percent(0.9984), percent(1 - 1e-12)
    ('28%', '0.61%', '99.8%', '100%')
    """
    nearly_all = 0.995 <= share < 1 - 1e-6
    return f"{min(100 * share, 99.9):.1f}%" if nearly_all else f"{figure(100 * share)}%"


def decimals_for(rows: pd.DataFrame) -> int:
    """Give the decimals that show two digits of the median margin of the intervals in `rows`."""
    margins = rows[["diff_lower", "diff_upper"]].sub(rows["diff"], axis=0).abs().to_numpy()
    if "estimate" in rows:
        margins = np.append(margins, rows[["lower", "upper"]].sub(rows.estimate, axis=0).abs())
    margins = margins[np.isfinite(margins) & (margins > 1e-6 * rows["diff"].abs().max())]
    return min(_decimals(np.median(margins)), MOST_DECIMALS) if len(margins) else 0


def _decimals(value: float) -> int:
    """Give the decimals that two significant digits of a number other than 0 need."""
    return max(0, 1 - int(f"{value:.1e}".split("e")[1])) if math.isfinite(value) else 0
