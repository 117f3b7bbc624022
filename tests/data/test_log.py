import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from audit_lib import InputError

DATA = "id,g\nk3,a\nk1,a\nk2,b\n"


@pytest.fixture
def joined(opened, write):
    def joined(log, data=DATA, **params):
        return opened(write(data), log=str(write(log, "log.txt")), **{"id": "id", "decision": "p", **params})

    return joined


@given(order=st.permutations(range(8)))
def test_the_logs_order_does_not_matter(opened, tmp_path_factory, order):
    log = tmp_path_factory.mktemp("log") / "log.csv"
    log.write_text("p,ID\n" + "".join(f"{at * at},{at}\n" for at in order))
    pd.DataFrame({"id": range(7, -1, -1)}).to_parquet(path := log.with_name("data.parquet"))
    data = opened(path, log=str(log), id="id", score="p", threshold=9)
    assert (data.number("p"), data.warnings) == ([49, 36, 25, 16, 9, 4, 1, 0], "")


def test_missing_and_extra_ids_are_counted_and_kept_out_of_what_is_shared(joined):
    data = joined("id,p\nk2,0\nk8,1\nk9,1\nk3,1\n")
    assert data.columns == {"id": ["k3", "k1", "k2"], "g": ["a", "a", "b"], "p": ["1", None, "0"]}
    assert json.loads(data.run.data("unmatched_ids.json").read_text()) == {
        "missing": ["k1"],
        "extra": ["k8", "k9"],
    }
    assert "no line for 1 row" in data.warnings
    assert "2 lines whose id" in data.warnings
    assert not any(each in data.notes + data.warnings for each in ("k1", "k8"))


@pytest.mark.parametrize(
    ("log", "data", "said"),
    [
        ("id,p\nk1,0\nk1,1\n", DATA, r"log\.txt repeats 1 id, such as 'k1'"),
        ("id,p\nk1,0\n", DATA + "k2,a\n", r"data\.csv repeats 1 id, such as 'k2'"),
        ("id,p\n1,0\n", "id,g\n01,a\n", "no id in"),
        ("key,p\nk1,0\n", DATA, r"log\.txt has no column 'id'"),
        ("id,q\nk1,0\n", "id,p\nk1,1\n", r"log\.txt has no column 'p'"),
    ],
)
def test_logs_that_cannot_be_joined(joined, log, data, said):
    with pytest.raises(InputError, match=said):
        joined(log, data)


def test_blank_ids_match_nothing(joined):
    assert joined("id,p\n,1\nk1,0\n", "id,g\n,a\n,a\nk1,b\n").text("p") == [None, None, "0"]


def test_the_log_gives_the_decision_and_the_data_all_else(joined):
    data = joined('{"id": 1.0, "p": 1, "g": "x"}\n', "id,g,P\n1,a,0\n")
    assert data.columns == {"id": ["1"], "g": ["a"], "p": ["1"]}
    assert "the log's values were used" in data.notes


def test_each_file_has_its_own_layout_and_decimal_mark(joined):
    data = joined("id,p\nk1,0.5\nk2,1.234\n", "k1;0,5\nk2;1,234\n", columns="id,x")
    assert data.number("p") == data.number("x") == [0.5, 1.234]
