from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from streamfit.batch import Column
from streamfit.errors import UsageError
from streamfit.formats.text.zones import LocalClock


def local(zone, seconds):
    offsets = [
        datetime.fromtimestamp(second, ZoneInfo(zone)).utcoffset().total_seconds() for second in seconds
    ]
    return (seconds + np.array(offsets)) * 1e9


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe"])
@pytest.mark.parametrize(
    ("step", "copies"), [(600, 1), (1800, 1), (3600, 1), (3600, 3), (-900, 2), (-3600, 1)]
)
def test_a_year_of_local_times_comes_back_as_utc(zone, step, copies):
    if zone == "Australia/Lord_Howe":
        step //= 2
    seconds = np.repeat(np.arange(1704067200, 1735689600, abs(step))[:: np.sign(step)], copies)
    clock = LocalClock(zone)
    parts = [clock.to_utc(Column(part, None, True)) for part in np.array_split(local(zone, seconds), 7)]
    assert np.array_equal(np.concatenate([part.values + part.low for part in parts]), seconds * 1e9)


def test_each_group_passes_through_the_repeated_hour_by_itself():
    seconds = np.arange(1729980000, 1730000000, 600)
    codes = np.repeat(np.arange(2, dtype=np.int32), len(seconds))
    column = Column(np.tile(local("Europe/Berlin", seconds), 2), None, True)
    assert np.array_equal(
        LocalClock("Europe/Berlin").to_utc(column, None, codes).values, np.tile(seconds, 2) * 1e9
    )


def test_a_fixed_offset_keeps_nanoseconds_and_gaps():
    column = LocalClock("+05:30").to_utc(Column(np.array([1.7e18, np.nan]), np.array([1.0, 0.0]), True))
    assert int(column.values[0]) + int(column.low[0]) == 17 * 10**17 + 1 - 19800 * 10**9
    assert np.isnan(column.values[1])


@pytest.mark.parametrize("name", ["Mars/Olympus", "../etc/passwd", "Europe", ""])
def test_an_unknown_zone_is_a_wrong_call(name):
    with pytest.raises(UsageError, match="no time zone"):
        LocalClock(name)


def test_rows_that_end_some_hours_before_the_clocks_go_back():
    seconds = np.arange(1729940000, 1729960000, 600)
    column = LocalClock("Europe/Berlin").to_utc(Column(local("Europe/Berlin", seconds), None, True))
    assert np.array_equal(column.values, seconds * 1e9)
