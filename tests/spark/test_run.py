import json
import subprocess
import sys
from pathlib import Path

import pytest

from audit_lib import InputError, check
from audit_lib import workbook as wb
from tests.support import Stored, facts_of, manifest_of, params_of

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("spark")]

ROLES = {"groups": ["sex"], "score": "score", "threshold": 0.5, "label": "good"}


def test_a_whole_run_on_a_catalog_table_keeps_no_rows(spark, connect_address, messy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spark.read.parquet(str(messy)).write.saveAsTable("hiring")
    params = {
        "data": "table://default.hiring",
        "spark": connect_address,
        "features": ["merit", "age"],
        "scenarios": {"Young": "age < 25"},
        "sample_rows": 1000,
        **ROLES,
    }
    (tmp_path / "hiring.yaml").write_text(json.dumps(params))
    command = [sys.executable, "-m", "audit_lib", "run", tmp_path / "hiring.yaml", "--outputs", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    run = Stored(Path(done.stdout.splitlines()[-1]))

    counted = ["attribute", "group", "metric", "numerator", "denominator"]
    ours, expected = run.load("rates")[counted], check(messy, **ROLES).rates[counted]
    assert ours.fillna(-1).to_numpy().tolist() == expected.fillna(-1).to_numpy().tolist()
    assert facts_of(run, "sample")["rows"] == 1000
    kept = {path.name for path in (run.folder / "data").iterdir() if path.suffix != ".json"}
    assert kept == {"counts.parquet"}
    assert not manifest_of(run)["data_sha256"]
    size = sum(path.stat().st_size for path in map(_local, spark.table("hiring").inputFiles()))
    assert f"of {size:,} bytes" in manifest_of(run)["data_identity"]
    assert "not a content hash" in (run.folder / "report.html").read_text()

    spark.table("hiring").limit(1).write.insertInto("hiring")
    with pytest.raises(InputError, match="has changed"):
        wb.group_by(wb.open_run(str(run.folder)))


def _local(uri):
    return Path(uri.removeprefix("file://"))


def test_a_run_on_spark_needs_decisions_in_the_table():
    given = {"data": "table://t", "spark": "local", "features": ["x"], "label": "y"}
    with pytest.raises(InputError, match="must hold its decisions"):
        params_of(**given)
