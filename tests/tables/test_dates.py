from functools import reduce
from operator import or_

import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy.tables.dates import DateFormat, are_times, moments, times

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
    "%m/%d/%y",
    "%m.%Y",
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
    assert (np.diff(times(cells[:-1], "time")[0]) > 0).all()


@pytest.mark.parametrize("form", ["2025Q{}", "2025-Q{}", "Q{} 2025"])
def test_quarters_are_dates(form):
    seconds = moments(pd.Series([form.format(k) for k in (1, 2)]))
    assert np.diff(seconds).item() == 90 * 86_400


def test_a_month_or_a_day_is_a_date_but_is_not_guessed():
    assert are_times(cells := pd.Series(["Jan-25", "Feb-25"]))
    assert np.isnan(moments(cells)).all()


YEAR = pd.date_range("2024-06-01", periods=400)


@pytest.mark.parametrize(
    "form",
    ["%y-%m-%d", "%y/%m/%d", "%d/%m/%y", "%d.%m.%y", "%m-%d-%y", "%d%m%Y", "%m%d%Y"],
)
def test_the_whole_column_settles_the_order_of_fields_for_each_block(form):
    cells = pd.Series(YEAR.strftime(form))
    blocks = [cells[start : start + 10] for start in range(0, 400, 10)]
    whole = reduce(or_, map(DateFormat.of, blocks))
    expected = (YEAR - pd.Timestamp(0)).total_seconds().tolist()
    assert times(cells, "time")[0].tolist() == expected
    assert [t for block in blocks for t in times(block, "time", whole)[0]] == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["11.2023", "06.2024", "10.2024"],
        [12.2019, 1.202, 10.202],
        np.float32([12.2019, 1.2021]),
        [122023, 12024],
        ["2024-10-27 02:30 CEST", "2024-10-27 02:10 CET"],
        ["2024-06-01 12:00:00 EDT", "2024-06-01 10:00:00 PDT", "2024-06-01 18:00:00+00:00"],
        ["11/03/2024 1:30 AM CDT", "11/03/2024 1:10 AM CST", "11/13/2024 1:10 PM CST"],
        ["2024-06-01 12:00 GMT+2", "2024-06-01 11:00 GMT-2"],
        ["Mon Jun 03 2024 12:00:00 GMT+0200 (CEST)", "Mon Jun 03 2024 11:00:00 GMT+0000 (UTC)"],
        ["2024-06-01 12:00:00 +0530 IST", "2024-06-01 11:00:00 +0000 UTC"],
        ["2024-06-01 11:00 IST", "2024-06-01 12:00 IST"],
        *(
            [f"2024-06-01 {hour}:00 {zone}" for hour in (11, 12, 13)]
            for zone in ("Europe/Paris", "America/Chicago", "US/Eastern")
        ),
        ["2024-06-01 11:00 AM America/Chicago", "2024-06-01 1:00PM America/Chicago"],
    ],
)
def test_dates_are_put_in_order(cells):
    seconds, are_dates = times(pd.Series(cells), "time")
    assert are_dates
    assert (np.diff(seconds) > 0).all()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["24-06-01", "24-07-15"], "day or the month first"),
        (["01/02/2024", "03/04/2024"], "day or the month first"),
        (["06.24", "01.25"], "a number or a date"),
        ([300624, 10724], "a number or a date"),
        (["30.06", "01.07"], "a number or a date"),
        ([2024.9, 2024.1, 2024.11], "a number or a date"),
        ([52.2024, 1.2025], "a number or a date"),
        (["13/02/2024", "02/13/2024"], "no date"),
        (["2024-01-02", "2024-13-02"], "no date"),
        (["2024-06-01 12:00 IST", "2024-06-01 11:00 UTC"], "time zones 'IST', 'UTC'"),
        (["2024-06-01 12:00", "2024-06-01 11:00+02:00"], "time zones"),
        (["2024-06-01T12:00[Asia/Tokyo]", "2024-06-01T11:00[Europe/Paris]"], "time zones"),
    ],
)
def test_ambiguous_dates_are_refused(cells, message):
    with pytest.raises(ValueError, match=message):
        times(pd.Series(cells), "time")


def test_a_counter_is_no_date_in_a_block_that_looks_like_one():
    blocks = [pd.Series([12023, 12024]), pd.Series([12500])]
    values, are_dates = times(blocks[0], "time", reduce(or_, map(DateFormat.of, blocks)))
    assert (values.tolist(), are_dates) == ([12023, 12024], False)


@pytest.mark.parametrize(
    "cells",
    [
        range(10_000, 13_000),
        range(10_100, 10_300),
        range(45_000, 45_400),
        range(1_717_200_000, 1_717_201_000),
        ["0001", "0002", "0101"],
        [2024.25, 2024.5],
        [202412, 202501],
        [241231, 250101],
        [20241231, 20250101],
    ],
)
def test_other_numbers_stay_numbers(cells):
    assert times(pd.Series(cells), "time")[0].tolist() == list(map(float, cells))
