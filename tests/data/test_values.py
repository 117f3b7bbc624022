import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from audit_lib import InputError, check
from tests.support import one


@pytest.fixture(scope="module")
def column(opened, tmp_path_factory):
    def column(*values, **keys):
        path = tmp_path_factory.mktemp("values") / "x.parquet"
        pd.DataFrame({"x": values}).to_parquet(path)
        return opened(path, **keys)

    return column


def refuses(data, name, value):
    with pytest.raises(InputError, match=f"'{name}'.*not all numbers.*{re.escape(repr(value))}"):
        data.number(name)


@pytest.mark.parametrize(
    ("values", "decimal", "expected"),
    [
        (["1.234", "-.5", "1e-3", "+2", "007"], None, [1.234, -0.5, 0.001, 2, 7]),
        (
            ["1,234.5", "1,234,567", "12,34,567", "1 234.5", "1'234"],
            None,
            [1234.5, 1234567, 1234567, 1234.5, 1234],
        ),
        (
            ["0,5", "1.234,5", "1\u00a0234,5", "1,234", "1.234.567"],
            None,
            [0.5, 1234.5, 1234.5, 1.234, 1234567],
        ),
        (["$1,200.50", "-$5", "$-5", "5 €", "−3"], None, [1200.5, -5, -5, 5, -3]),
        (["($1,200.50)", "$ (5)", "(0.5)", "(5%)", "$   7"], None, [-1200.5, -5, -0.5, -0.05, 7]),
        (["(1.234,50 €)", "(2,5) €", "- €", "$-", " $ -   "], None, [-1234.5, -2.5, 0, 0, 0]),
        (["57%", "8.5 %"], None, [0.57, 0.085]),
        (["1,234", "1.234"], ".", [1234, 1.234]),
        (["1,234", "1.234"], ",", [1.234, 1234]),
        (["", "NA", "n/a", "NaN", "?"], None, [None] * 5),
    ],
)
def test_numbers_in_text(column, values, decimal, expected):
    assert column(*values, decimal=decimal).number("x") == expected


@pytest.mark.parametrize(
    ("values", "decimal"),
    [
        (["1,234", "5"], None),
        (["1,234", "1,234.5"], None),
        (["1.234", "0,5"], None),
        (["0,5", "0.5"], None),
        (["1.234", "0.5"], ","),
        *(
            ([value], None)
            for value in [
                "about 5",
                "1,23,4",
                "1.2.3",
                "inf",
                "#DIV/0!",
                "5%5",
                "$",
                "1 2",
                "５",
                "(5",
                "(-5)",
            ]
        ),
    ],
)
def test_a_doubtful_first_value_is_never_guessed(column, values, decimal):
    refuses(column(*values, decimal=decimal), "x", values[0])


def test_another_columns_commas_cast_doubt_but_prove_nothing(opened, write):
    data = opened(write("a;b;c\n0,5;1.234;45,000\n"))
    assert data.number("a") == [0.5]
    refuses(data, "b", "1.234")
    refuses(data, "c", "45,000")


@given(
    cents=st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=5),
    marks=st.sampled_from([",.", ".,", " ,"]),
)
def test_amounts_read_back_in_any_convention(column, cents, marks):
    written = [f"{each / 100:,.2f}".translate(str.maketrans(",.", marks)) for each in cents]
    assert column(*written).number("x") == [each / 100 for each in cents]


@pytest.mark.parametrize("values", [[-999, 3], [-999.0, 3.0], ["-999", "3"]])
def test_a_numeric_missing_value(values):
    frame = pd.DataFrame({"x": values, "g": "a", "p": 1})
    assert list(check(frame, groups="x", decision="p", missing=[-999]).confusion["group"]) == [
        "3",
        "unspecified",
    ]
    assert one(check(frame, groups="g", amount="x", missing=[-999]).rates, metric="mean").value == 3


def test_floats_as_text(column):
    assert column(1.0, 2.5, np.nan, np.inf).text("x") == ["1", "2.5", None, "inf"]


def test_a_32_bit_score_meets_the_threshold_it_was_written_as():
    frame = pd.DataFrame({"g": list("abc"), "x": np.array([0.7, 0.6999999, 1e-9], "float32")})
    for threshold, selected in ((0.7, [1, 0, 0]), (1e-10, [1, 1, 1])):
        assert (
            check(frame, groups="g", score="x", threshold=threshold).confusion["selected"].tolist()
            == selected
        )


@pytest.mark.parametrize("form", ["%.18e", "%.0E", "%.1f"])
def test_decisions_as_numpy_and_spreadsheets_write_numbers(tmp_path, form):
    np.savetxt(tmp_path / "a.csv", [[1, 1], [1, 0], [2, 1]], ["%d", form], ",", header="g,p", comments="")
    assert check(tmp_path / "a.csv", groups="g", decision="p").confusion["selected"].tolist() == [1, 1]
