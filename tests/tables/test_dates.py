import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy.tables.dates import are_times, moments

DAYS = pd.date_range("2024-12-02 13:05", periods=12, freq="35D")
FORMS = [
    "%Y-%m-%d %H:%M:%S PST",
    "%Y-%m-%d %H:%M:%S.%f UTC",
    "%Y-%m-%dT%H:%M:%S+01:00[Europe/Paris]",
    "%Y%m%dT%H%M%S",
    "%d/%b/%Y:%H:%M:%S +0000",
    "%d%b%Y:%H:%M:%S",
    "%a %b %d %H:%M:%S %Y",
    "%a %b %d %H:%M:%S CET %Y",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%m/%d/%Y %I:%M %p",
    "%d.%m.%Y %H:%M",
    "%d/%m/%y",
    "%Y-%b-%d",
    "%Y年%m月%d日",
    "%Y年%m月",
    "%G-W%V",
    "%m/%Y",
    "%B %Y",
]


@pytest.mark.parametrize("form", FORMS)
def test_written_dates_are_read(form):
    cells = pd.Series([*DAYS.strftime(form), None])
    assert are_times(cells)
    error = moments(cells) - [*(DAYS - pd.Timestamp(0)).total_seconds(), np.nan]
    assert np.isnan(error[-1])
    assert abs(error[:-1]).max() < 86_400 * (1 if "%d" in form else 31)


@pytest.mark.parametrize("form", ["2025Q{}", "2025-Q{}", "Q{} 2025"])
def test_quarters_are_dates(form):
    seconds = moments(pd.Series([form.format(k) for k in (1, 2)]))
    assert np.diff(seconds).item() == 90 * 86_400


def test_a_month_or_a_day_is_a_date_but_is_not_guessed():
    assert are_times(cells := pd.Series(["Jan-25", "Feb-25"]))
    assert np.isnan(moments(cells)).all()
