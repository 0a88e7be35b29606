import pytest

from streamfit.formats.columns import Heading, Pick, UnknownColumnError, choose, find
from streamfit.options.reading import Reading


@pytest.mark.parametrize(
    ("wanted", "names", "positions"),
    [
        ("TEMP", ["time", " Temp "], (1,)),
        ("café", ["x", "cafe\u0301"], (1,)),
        ("\u03bcS/cm", ["µS/cm", "y"], (0,)),
        ("air temp", ["x", "Air\xa0 Temp"], (1,)),
        ("2", ["a", "b"], (1,)),
        ("2", ["2", "1"], (0,)),
        ("MM+mm", ["mm", "MM"], (1, 0)),
        ("date + 3", ["Date", "y", "Time"], (0, 2)),
        ("Ts+dSST", ["Ts", "dSST", "Ts+dSST"], (2,)),
    ],
)
def test_a_column_is_found_however_it_is_typed(wanted, names, positions):
    assert find(wanted, names).positions == positions


def test_an_unknown_column_lists_those_that_exist():
    with pytest.raises(UnknownColumnError, match=r"'tempp' \(did you mean 'temp'\?\).*'time', 'temp'"):
        find("tempp", ["time", "temp"])
    with pytest.raises(UnknownColumnError, match="2 columns and no names"):
        find("3", ["", ""])


def test_a_name_that_two_columns_share_is_refused():
    with pytest.raises(UnknownColumnError, match="columns 1 and 3"):
        find("t", ["t", "y", "t"])


def test_columns_need_no_naming_where_nothing_else_is_left():
    assert choose(Reading(), Heading(["", ""])).numbers == (Pick("column 1", (0,)), Pick("column 2", (1,)))
    assert choose(Reading(y="a"), Heading(["a", "b"])).x == (Pick("b", (1,)),)
    assert choose(Reading(by=("id",)), Heading(["t", "id", "v"])).y == Pick("v", (2,))
    with pytest.raises(UnknownColumnError, match="with -y"):
        choose(Reading(x=("a",)), Heading(["a", "b", "c"]))
