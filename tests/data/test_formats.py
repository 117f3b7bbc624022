import datetime
import gzip
import json

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from audit_lib import InputError, check
from tests.explain.steps import decided

COLUMNS = {"g": ["01", "NA", None], "p": ["1", "0", "1"]}
RECORDS = [{"g": "01", "p": 1}, {"g": "NA", "p": 0}, {"p": 1}]
LINES = "".join(f"{json.dumps(record)}\n" for record in RECORDS)
ROWS = [["g", "p"], ["01", 1], ["NA", 0], [None, 1]]
ROLES = {"groups": ["g"], "decision": "p"}


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "data.xlsx")
        return tmp_path / "data.xlsx"

    return workbook


def test_excel_finds_the_sheet_and_the_table_on_it(opened, workbook):
    offset = [[], ["Hiring in May"], [], *([None, *row] for row in ROWS), [], [None, "Total", 2]]
    data = opened(workbook(About=[["Read me"]], Data=offset), **ROLES)
    assert {name: data.text(name) for name in COLUMNS} == COLUMNS
    assert "sheet 'Data'" in data.notes


def test_excel_does_not_choose_between_sheets_that_fit(opened, workbook):
    path = workbook(May=[["g", "p"], ["x", 0]], June=ROWS)
    with pytest.raises(InputError, match=r"'May', 'June'.*`sheet`"):
        opened(path, **ROLES)
    with pytest.raises(InputError, match="Did you mean 'June'"):
        opened(path, sheet="Jnue")
    assert opened(path, sheet="june").columns == COLUMNS


def test_excel_cells_read_as_they_are_shown(opened, workbook):
    path = workbook(Data=[["a", "b", "c", "d"], [True, datetime.date(2024, 3, 1), 0.1 + 0.7, 1.234]])
    assert opened(path).columns == {"a": ["true"], "b": ["2024-03-01"], "c": ["0.8"], "d": ["1.234"]}
    assert opened(path, decimal=",").number("d") == [1.234]


def test_a_merged_cell_counts_for_each_of_its_rows(opened, tmp_path):
    counts = pd.DataFrame({"g": list("aabb"), "p": [0, 1, 0, 1], "n": [5, 6, 7, 8]})
    counts.set_index(["g", "p"]).to_excel(tmp_path / "data.xlsx", startrow=2, startcol=1)
    assert opened(tmp_path / "data.xlsx", **ROLES).text("g") == list("aabb")


def test_a_damaged_workbook(opened, workbook):
    path = workbook(Data=ROWS)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(InputError, match=r"Cannot open data\.xlsx"):
        opened(path)


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        LINES.encode("utf-8-sig"),
        LINES.encode("utf-16"),
        gzip.compress(LINES.encode()),
        LINES.replace("\n", "\r"),
        LINES.replace("\n", ",\n  \n"),
        LINES + "\n\n",
        LINES.replace('"g": "NA"', '"G": "NA"'),
        f"// exported today\n{LINES}",
        json.dumps(RECORDS, indent=2),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    ],
    ids=range(11),
)
def test_json_forms(opened, write, content):
    assert opened(write(content, "data.log")).columns == COLUMNS


def test_json_keeps_late_keys_and_types(opened, write):
    data = opened(write('{"g": 1}\n' * 30_000 + '{"g": "01", "late": 0.5}\n', "data.jsonl"))
    assert (data.text("g")[-2:], data.number("late")[-2:]) == (["1", "01"], [None, 0.5])


def test_json_nesting_long_ids_and_fractions(opened, write):
    path = write('{"who": {"sex": "F"}, "id": 123456789012345678901234, "a/b": 1.234}\n', "data.jsonl")
    data = opened(path, decimal=",")
    assert (data.text("who.sex"), data.text("id")) == (["F"], ["123456789012345678901234"])
    assert data.number("a/b") == [1.234]


@pytest.mark.parametrize("line", ['{"g": "a", "p"', "[1, 2]", "7"])
def test_a_bad_json_line_is_named(opened, write, line):
    with pytest.raises(InputError, match="line 4 is not valid JSON"):
        opened(write(f"{LINES}{line}\n{LINES}", "data.jsonl"))


def test_parquet_keeps_its_types(opened, tmp_path):
    pq.write_table(pa.table({"G": ["x"], "g": ["01"], "p": [0.5]}), tmp_path / "data")
    data = opened(tmp_path / "data", **ROLES)
    assert (data.text("g"), data.number("p")) == (["01"], [0.5])


def test_damage_inside_parquet_is_an_input_error_when_it_is_reached(tmp_path):
    path = tmp_path / "data.parquet"
    pq.write_table(pa.table({"p": np.arange(50_000)}), path)
    content = path.read_bytes()
    path.write_bytes(content[:5] + b"\xff" * 2000 + content[2005:])
    with pytest.raises(InputError, match=r"Cannot read data\.parquet"):
        check(path, groups="p", decision="p")
    path.write_bytes(content[:5000])
    with pytest.raises(InputError, match=r"data\.parquet"):
        check(path, groups="p", decision="p")


TYPED = {"g": ["01", "NA", None], "p": [1, 0, 1]}


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(TYPED),
        pd.DataFrame(TYPED, dtype=object),
        pd.DataFrame(TYPED).astype({"g": "category", "p": "Int8"}),
        pd.DataFrame(TYPED).astype({"g": "string", "p": "float16"}),
        pd.DataFrame(TYPED).astype({"p": "Sparse[int]"}),
        pd.DataFrame(TYPED).set_index("g"),
        pd.DataFrame({"g": ["01", "NA", np.nan], "p": [1, "0", 1.0], "other": [object()] * 3}),
        pl.DataFrame(TYPED),
        pl.DataFrame(TYPED).cast({"g": pl.Categorical}),
        pl.DataFrame(TYPED).cast({"g": pl.Enum(["01", "NA", "unused"])}).lazy(),
        pa.table(TYPED),
        TYPED,
    ],
    ids=range(12),
)
def test_frames(frame):
    assert selected(frame, "g") == {"01": 1, "NA": 0, "unspecified": 1}


def selected(frame, attribute):
    confusion = check(frame, groups=[attribute], decision="p").confusion
    return dict(zip(confusion["group"], confusion["selected"], strict=True))


def test_unusual_pandas_columns():
    frame = pd.DataFrame({0: pd.cut([5, 50, np.nan], [0, 10, 99]), 1.5: [None] * 3, "x": [True, pd.NA, "no"]})
    frame["p"] = [1, 0, 1]
    assert selected(frame, "0") == {"(0, 10]": 1, "(10, 99]": 0, "unspecified": 1}
    assert selected(frame, "1.5") == {"unspecified": 2}
    assert selected(frame, "x") == {"true": 1, "no": 1, "unspecified": 0}


def test_a_wrong_name_is_compared_with_every_column_of_a_frame():
    with pytest.raises(InputError, match="Did you mean 'gender'"):
        selected(pd.DataFrame({"gender": ["a"], "p": [1]}), "gendre")


def test_what_is_no_table():
    with pytest.raises(InputError, match="Cannot read a int"):
        selected(7, "g")


def test_a_run_keeps_only_the_columns_that_the_params_name(tmp_path):
    scenarios = {"thin": "any field is missing", "old": "age > 65 and g == a"}
    keys = ROLES | {"filter": "site in [A]", "features": "x", "other_fields": "z", "scenarios": scenarios}
    people = pd.DataFrame({"g": ["a", "b"], "p": 1, "age": 70, "site": "A", "x": 1, "z": 1, "name": "Ann"})
    kept = pd.read_parquet(decided(tmp_path, people, **keys).data("table.parquet"))
    assert sorted(name for name in kept if name[0] != "_") == ["age", "g", "p", "site", "x", "z"]
