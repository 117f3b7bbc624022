import json
import re
import sqlite3
from contextlib import closing
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pytest

from audit_lib import InputError, check
from tests.data.databases import PASSWORD, load_postgres, postgres_server
from tests.support import main

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("databases")]

ODD = 'pay "band"; drop table x --'
TYPES = {
    **{"sex": "text", "age": "integer", "hired": "boolean", "good": "smallint", "score": "double precision"},
    **{"pay": "numeric(10, 2)", "fee": "numeric", "written": "varchar(20)", "at": "timestamptz"},
    **{ODD: "text", "list.id": "bigint", "w": "real", "person": "bigint"},
}
AUDITS = {
    "nulls and booleans": {
        "groups": ["sex", "age"],
        "bands": {"age": [40]},
        "decision": "hired",
        "label": "good",
    },
    "scores": {"groups": "sex", "score": "score", "top_share": 0.3, "label": "good", "cluster": "person"},
    "decimals": {
        "groups": "sex",
        "amount": "pay",
        "actual": "fee",
        "weight": "w",
        "metrics": "mean,median,mae",
    },
    "numbers as text": {"groups": "sex", "amount": "written", "filter": "age >= 30 and sex is not missing"},
    "time zones": {"groups": "sex", "decision": "hired", "time": "at", "filter": "at >= 2025-02-01"},
    "odd names": {"groups": [ODD], "decision": "hired", "filter": 'sex in [F, m, "o\'; --"]'},
    "rankings": {"groups": "sex", "score": "score", "list_id": "list.id", "top_k": 3},
    "controls": {"groups": "sex", "amount": "pay", "controls": "age"},
}


def people(rows=900):
    draws = np.random.default_rng(0)

    def some_missing(values):
        return pd.Series(values).mask(draws.random(rows) < 0.03)

    pay = [Decimal(int(cents)) / 100 for cents in draws.normal(3e6, 4e5, rows)]
    month_ends = pd.date_range("2025-01-31 23:30", periods=4, freq="ME", tz="America/New_York")
    return pd.DataFrame(
        {
            "sex": some_missing(draws.choice(["F", "M", " m", "o'; --"], rows)),
            "age": some_missing(draws.integers(18, 70, rows)).astype("Int64"),
            "hired": some_missing(draws.random(rows) < 0.4).astype("boolean"),
            "good": some_missing(draws.integers(0, 2, rows)).astype("Int64"),
            "score": some_missing(draws.random(rows).round(3)),
            "pay": some_missing(pay),
            "fee": draws.normal(3e4, 4e3, rows).round(11),
            "written": [f"€{one:,.2f}" for one in pay],
            "at": month_ends[draws.integers(0, 4, rows)],
            ODD: draws.choice(["low", "100%s", "a\\b"], rows),
            "list.id": np.arange(rows) // 10,
            "w": draws.integers(1, 5, rows) / 2,
            "person": 2**60 + np.arange(rows) // 2,
        }
    )


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The same rows in each place, and the server's log."""
    folder, frame = tmp_path_factory.mktemp("databases"), people()
    frame.to_parquet(folder / "people.parquet")
    with duckdb.connect(folder / "people.duckdb") as database:
        database.read_parquet(str(folder / "people.parquet")).create("people")
    with closing(sqlite3.connect(folder / "people.db")) as database:
        plain = frame.astype({"pay": float}).assign(at=frame["at"].dt.tz_convert(None))
        plain.to_sql("people", database, index=False)
    with postgres_server() as (url, log), pytest.MonkeyPatch.context() as patch:
        patch.setenv("PGPASSWORD", PASSWORD)
        load_postgres(url, "people", frame, TYPES)
        files = {"sqlite": f"sqlite:///{folder}/people.db", "duckdb": f"duckdb://{folder}/people.duckdb"}
        yield files | {"postgres": url, "parquet": folder / "people.parquet", "log": log}


def assert_same(found, expected):
    assert (found.rows, found.verdict) == (expected.rows, expected.verdict)
    for name in ("rates", "gaps", "exclusions", "adjusted"):
        pd.testing.assert_frame_equal(found[name], expected[name], rtol=1e-6, check_dtype=False)


@pytest.mark.parametrize("keys", AUDITS.values(), ids=AUDITS)
def test_a_table_gives_the_results_of_the_same_rows_in_parquet(sources, keys):
    expected = check(sources["parquet"], **keys)
    for database in ("postgres", "sqlite", "duckdb"):
        assert_same(check(sources[database], table="people", **keys), expected)


@pytest.mark.parametrize("database", ["postgres", "sqlite", "duckdb"])
def test_a_query_is_read_and_nothing_is_written(sources, database):
    keys, query = (
        {"groups": "sex", "amount": "pay"},
        "SELECT * FROM people WHERE age > 40 AND written LIKE '€%';",
    )
    found = check(sources[database], query=query, **keys)
    assert found.rows == check(sources["parquet"], filter="age > 40", **keys).rows
    for writes in ("DELETE FROM people", "SELECT 1; DROP TABLE people", "SELECT * INTO copy FROM people"):
        with pytest.raises(InputError, match=r"only reads|cannot give"):
            check(sources[database], query=writes, **keys)


def test_postgres_itself_refuses_to_write(sources):
    with pytest.raises(InputError, match="read-only"):
        check(sources["postgres"], query="SELECT * FROM people FOR UPDATE", groups="sex", decision="hired")


def test_check_fetches_only_sums(sources):
    before = len(sources["log"].read_text())
    check(sources["postgres"], table="people", groups="sex", amount="pay")
    lines = sources["log"].read_text()[before:].split("LOG:")
    scans = [line for line in lines if 'FROM "people"' in line or '."people"' in line]
    assert (
        scans
        and [line for line in scans if not re.search(r"GROUP BY|AVG\(|DISTINCT|PARTITION BY", line)] == []
    )


@pytest.mark.parametrize(
    ("change", "password", "said"),
    [
        ({"table": "peple"}, PASSWORD, "Did you mean 'people'"),
        ({"table": "people; DROP TABLE people"}, PASSWORD, "no table or view"),
        ({"table": None}, PASSWORD, "`table` or `query`"),
        ({"table": None, "query": "SELECT nothing FROM people"}, PASSWORD, "does not exist"),
        ({}, "wrong-sesame", "password authentication failed"),
        ({"data": "postgresql://auditor@127.0.0.1:1/postgres"}, PASSWORD, "Cannot connect"),
        ({"data": "postgresql://auditor:my/sesame@127.0.0.1:1/postgres"}, "", "take the password out"),
        ({"data": "sqlite:///absent.db"}, "", "no database file"),
    ],
)
def test_a_fault_gets_one_message_and_no_password(sources, monkeypatch, capsys, change, password, said):
    monkeypatch.setenv("PGPASSWORD", password)
    keys = {"data": sources["postgres"], "table": "people", "groups": "sex", "decision": "hired"} | change
    assert main(["check", keys.pop("data"), *(f"--{key}={one}" for key, one in keys.items() if one)]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert said in message and "sesame" not in message


@pytest.mark.usefixtures("no_kernels", "unrendered")
def test_a_run_keeps_what_it_read_and_is_reproduced_without_the_database(sources, tmp_path, monkeypatch):
    keys = {
        "data": sources["postgres"],
        "table": "people",
        "groups": ["sex"],
        "decision": "hired",
        "time": "at",
        "hide_counts_under": 0,
    }
    (tmp_path / "audit.yaml").write_text(json.dumps(keys))
    assert main(["run", str(tmp_path / "audit.yaml"), "--outputs", str(tmp_path / "outputs")]) == 0
    run = tmp_path / "outputs" / "latest"
    assert not any(PASSWORD.encode() in path.read_bytes() for path in run.rglob("*.*"))
    expected = check(sources["parquet"], groups="sex", decision="hired", time="at").rates
    assert pd.read_csv(run / "metrics/rates.csv")["value"].tolist() == pytest.approx(
        expected["value"].tolist()
    )
    monkeypatch.setenv("PGPASSWORD", "no longer valid")
    assert main(["verify", str(run), "--rerun"]) == 0


def test_postgres_is_asked_whether_an_id_repeats(sources):
    query = "SELECT n / 2 AS id, n % 2 AS sex, n % 3 = 0 AS hired FROM generate_series(1, 600) AS n"
    audit = check(sources["postgres"], query=query, groups=["sex"], decision="hired")
    assert "Ids repeat in id" in " ".join(audit.warnings)
