import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from audit_lib import InputError, check
from audit_lib import workbook as wb
from tests.explain.steps import decide, measure, run_of
from tests.support import new_run

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("spark")]

TOWN = "home.town `x`"
AUDITS = {
    "messy labels, blanks and repeated ids": {
        "groups": ["SEX", TOWN, "site"],
        "decision": "hired",
        "label": "good",
        "missing": ["?"],
    },
    "bands, filters and a threshold on 32-bit scores": {
        "groups": ["age", "income"],
        "bands": {"age": [25, 45], "income": [100, 1000]},
        "filter": [f'age >= 18 and "{TOWN}" not in [lyon] and site != 01'],
        "score": "score",
        "threshold": 0.7,
        "label": "good",
    },
    "counted rows, strata and a top share": {
        "groups": ["sex"],
        "strata": ["site"],
        "count": "people",
        "score": "score",
        "top_share": 0.25,
        "label": "good",
    },
}


def assert_same(on_spark, on_duckdb):
    assert on_spark.rows > 1000
    ours, theirs = on_spark.to_dict(), on_duckdb.to_dict()
    assert ours.keys() == theirs.keys() >= {"rates", "gaps", "verdict", "notes"}
    # Fractions are added up in the order in which the engine gave its cells.
    for name in ours:
        if isinstance(table := getattr(on_spark, name), pd.DataFrame):
            pd.testing.assert_frame_equal(table, getattr(on_duckdb, name), rtol=1e-9)
        else:
            assert ours[name] == theirs[name], name


def sample_on(spark, path, folder, **keys):
    """Notebook 04's sample of a file that stays on the cluster."""
    return measure(decide(new_run(folder, data=str(path), spark=spark.sparkContext.master, **keys)))


@pytest.mark.parametrize("keywords", AUDITS.values(), ids=AUDITS)
def test_a_path_on_the_cluster_gives_duckdbs_tables(spark, messy, keywords):
    assert_same(check(messy, spark=spark.sparkContext.master, **keywords), check(messy, **keywords))


def test_a_dataframe_gives_duckdbs_tables_from_separate_executors(spark, messy):
    keywords = {"groups": ["sex"], "decision": "hired", "label": "good", "cluster": "applicant_id"}
    assert_same(check(spark.read.parquet(str(messy)), **keywords), check(messy, **keywords))
    assert len(spark.sparkContext._jsc.sc().statusTracker().getExecutorInfos()) == 3


def test_binned_scores_give_duckdbs_tables(spark, messy, binned_scores):
    keywords = {"groups": ["sex"], "score": "merit", "threshold": 0, "label": "good"}
    audit = check(spark.read.parquet(str(messy)), **keywords)
    assert_same(audit, check(messy, **keywords))
    assert any("bins" in note for note in audit.notes)


def test_a_nan_in_parquet_is_a_blank_on_both_engines(spark, tmp_path):
    amounts, path = np.append(np.arange(6000.0) % 50, np.nan), tmp_path / "a.parquet"
    pq.write_table(pa.table({"g": np.resize(["a", "b"], 6001), "x": amounts}), path)
    for rows in (spark.read.parquet(str(path)), path):
        audit = check(rows, groups="g", amount="x")
        assert (audit.rows, list(audit.rates["value"])) == (6000, pytest.approx([24, 25]))


def test_a_csv_is_read_as_text_and_a_ragged_one_is_refused(spark, connect_address, tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("g,d,note\n" + '01,1,"two\nlines"\n1,0,\nNA,1,x\n"say ""a, b""",0,x\n' * 300)
    keywords = {"groups": ["g"], "decision": "d"}
    assert_same(check(path, spark=connect_address, **keywords), check(path, **keywords))
    path.write_text("g,d,note\na,1,x\nb,c,0,x\n")
    with pytest.raises(InputError, match=r"Spark cannot read a\.csv"):
        check(path, spark=connect_address, **keywords)


def test_the_sample_is_bounded_seeded_and_spread_over_the_partitions(spark, messy, tmp_path):
    keys = {"groups": "site", "decision": "hired", "features": "merit", "sample_rows": 600}
    first, other = (sample_on(spark, messy, tmp_path, seed=seed, **keys) for seed in (1, 2))
    first, again, other = first.rows, wb.draw_sample(run_of(first)).rows, other.rows
    assert len(first) == 600
    assert first.fields.equals(again.fields)
    assert not first.fields.equals(other.fields)
    assert np.allclose(pd.Series(first.group("site")).value_counts(), [200] * 3, atol=45)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"groups": ["sx"]}, "no column 'sx'. Did you mean 'sex'"),
        ({"groups": ["sex"], "bands": {"sex": [1]}}, "must hold numbers"),
        ({"groups": ["sex"], "id": "applicant_id", "log": "log.csv"}, "log does not work on Spark"),
    ],
)
def test_bad_parameters_are_named(spark, messy, keywords, message):
    with pytest.raises(InputError, match=message):
        check(spark.read.parquet(str(messy)), decision="hired", **keywords)


def test_bad_sources_are_named(spark, connect_address, free_port, tmp_path):
    (tmp_path / "delta" / "_delta_log").mkdir(parents=True)
    (tmp_path / "delta" / "_delta_log" / "0.json").write_text("{}")
    for source, address, message in [
        (tmp_path / "delta", connect_address, "versioned table"),
        (tmp_path / "absent", connect_address, "Spark cannot read absent: Path does not exist"),
        ("table://absent", connect_address, "Spark cannot read absent: The table or view"),
        ("table://absent", None, "Name the cluster"),
        ("a.xlsx", connect_address, "must be Parquet, ORC or CSV"),
        ("table://t", f"sc://127.0.0.1:{free_port()}", "cannot reach"),
        ("table://t", f"{connect_address}/;token=abc", "SPARK_CONNECT_AUTHENTICATE_TOKEN"),
        ("table://t", "local[1]", "already has a session"),
        (pd.DataFrame({"g": [1]}), connect_address, "not on Spark"),
    ]:
        with pytest.raises(InputError, match=message):
            check(source, spark=address, groups=["g"], decision="d")


@pytest.mark.parametrize(
    ("log", "part"),
    [
        ("metadata/1.metadata.json", "data"),
        ("metadata/1.metadata.json.gz", "data/4f2a"),
        ("_delta_log/0.json", "year=2026"),
        ("_delta_log/0.checkpoint.parquet", "xY"),
        (".hoodie/hoodie.properties", "2026/01"),
    ],
)
def test_a_folder_inside_a_versioned_table_is_refused(spark, connect_address, tmp_path, log, part):
    (tmp_path / part).mkdir(parents=True)
    pd.DataFrame({"g": ["a", "b"] * 40, "d": [0, 0, 1, 1] * 20}).to_parquet(tmp_path / part / "0.parquet")
    keys = {"spark": connect_address, "groups": ["g"], "decision": "d"}
    assert check(tmp_path / part, **keys).rows == 80
    (tmp_path / log).parent.mkdir()
    (tmp_path / log).write_text("{}")
    with pytest.raises(InputError, match="versioned table"):
        check(tmp_path / part, **keys)


def test_a_log_that_cannot_be_listed_is_not_taken_for_none(spark, connect_address, tmp_path, monkeypatch):
    from pyspark.errors.exceptions.connect import SparkConnectGrpcException

    def refuse(rows):
        raise SparkConnectGrpcException("listing was refused")

    pd.DataFrame({"g": ["a", "b"] * 40, "d": [0, 0, 1, 1] * 20}).to_parquet(tmp_path / "0.parquet")
    monkeypatch.setattr("pyspark.sql.connect.dataframe.DataFrame.inputFiles", refuse)
    with pytest.raises(InputError, match="listing was refused"):
        check(tmp_path, spark=connect_address, groups=["g"], decision="d")


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    with pytest.raises(InputError, match=r"pip install .*\[spark\]"):
        check("table://t", spark="local", groups=["g"], decision="d")


def test_applicants_and_hires_are_read_on_the_cluster(spark):
    rows = [("White", 400, 120), ("Black", 200, 30), ("Asian", 100, 0)]
    frame = spark.createDataFrame(rows, "race string, applicants int, hired int")
    audit = check(frame, groups=["race"], count="applicants", selected="hired")
    assert audit.rows == 700
    assert dict(zip(audit.impact["group"], audit.impact["ratio"], strict=True)) == pytest.approx(
        {"White": 1, "Black": 0.5, "Asian": 0}
    )


KINDS = {
    "weighted amounts by site and month": {
        **{"amount": "merit", "actual": "score", "weight": "people"},
        **{"by": ["site"], "time": "day"},
    },
    "tiers": {"decision": "site", "tiers": ["01", "02", "x"], "label": "good"},
    "a ranking": {"score": "score", "list_id": "list", "top_k": 3, "label": "good"},
}


@pytest.mark.parametrize("keywords", KINDS.values(), ids=KINDS)
def test_other_kinds_give_duckdbs_tables_and_a_sample(spark, keywords, tmp_path):
    draws, size = np.random.default_rng(0), 1500
    rows = pd.DataFrame(
        {"sex": draws.choice(["f", "m"], size), "site": draws.choice(["01", "02", "x"], size)}
    )
    rows = rows.assign(
        merit=draws.normal(size=size), score=draws.random(size).round(2), list=rows.index // 10
    )
    rows = rows.assign(people=draws.uniform(1, 4, size), good=rows["merit"] > 0)
    rows.assign(day=pd.Timestamp("2025-01-01") + pd.to_timedelta(rows.index % 80, "D")).to_parquet(
        path := tmp_path / "rows.parquet", coerce_timestamps="us"
    )
    keywords = {"groups": ["sex"], **keywords}
    on_spark, on_duckdb = check(spark.read.parquet(str(path)), **keywords), check(path, **keywords)
    for name in ("rates", "gaps", "impact", "parity"):
        pd.testing.assert_frame_equal(on_spark[name], on_duckdb[name], rtol=1e-7)
    drawn = sample_on(spark, path, tmp_path, **keywords, features="merit", sample_rows=size).rows
    # Weighted rows are drawn in proportion to their weights, so some are left out.
    assert len(drawn) == size or ("weight" in keywords and 0 < len(drawn) < size)
    merit = drawn.fields["merit"]
    assert merit.is_unique and merit.isin(rows["merit"]).all()
    fact, expected = ("amount", merit) if "amount" in keywords else ("label", merit > 0)
    assert drawn.fact(fact) == pytest.approx(expected.to_numpy(dtype=float))


def test_the_parts_of_several_databricks_jobs_are_refused(spark, connect_address, tmp_path):
    rows = pd.DataFrame({"g": ["a", "b"] * 40, "d": [0, 0, 1, 1] * 20})
    keys = {"spark": connect_address, "groups": ["g"], "decision": "d"}
    rows.to_parquet(tmp_path / "part-00000-tid-1-ab-c000.parquet")
    assert check(tmp_path, **keys).rows == 80
    rows.to_parquet(tmp_path / "part-00000-tid-2-cd-c000.parquet")
    with pytest.raises(InputError, match="several Databricks jobs"):
        check(tmp_path, **keys)


def test_accounting_formats_are_read_on_spark(spark):
    rows = spark.createDataFrame([("a", "($10.00)"), ("a", " - "), ("b", "$ -"), ("b", "$3.00")], ["g", "x"])
    assert list(check(rows, groups="g", amount="x", types={"x": "accounting"}).rates["value"]) == [-5, 1.5]
