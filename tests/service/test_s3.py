import json
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from tests.run.series import without_diagnosis
from tests.service.client import bias_audit, needs_extra, serving
from tests.service.processes import environment
from tests.support import QUICK_RUN

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("registry and S3")]
COLUMNS = ("--groups", "gender", "--decision", "prediction")


def test_check_reads_a_prefix(s3):
    done = bias_audit("check", "s3://ml-data/fraud/parts", *COLUMNS, "--json", **s3)
    result = json.loads(done.stdout)
    assert result["rows"] == 800
    assert {row["group"]: row["ratio"] for row in result["impact"]} == {"female": 0.5, "male": 1}


def test_an_iceberg_tables_data_prefix_is_refused(s3):
    done = bias_audit("check", "s3://ml-data/lake/data", *COLUMNS, **s3)
    assert done.returncode == 2
    assert "versioned table" in done.stderr


def test_a_wrong_key_is_one_message(s3):
    done = bias_audit(
        "check", "s3://ml-data/fraud/eval.parquet", *COLUMNS, **s3, AWS_SECRET_ACCESS_KEY="wr0ng"
    )
    assert done.returncode == 2
    assert "AWS_SECRET_ACCESS_KEY" in done.stderr and "wr0ng" not in done.stderr


def test_run_reads_an_object_and_publishes(s3, tmp_path):
    params = tmp_path / "fraud.yaml"
    keys = {"groups": "gender", "decision": "prediction", "label": "outcome", "model_card": "card.md"}
    keys["notebooks"] = str(without_diagnosis(tmp_path))
    params.write_text(json.dumps({"data": "s3://ml-data/fraud/parts/a.parquet", **keys}))
    command = [*QUICK_RUN, params, "--outputs", tmp_path / "runs"]
    done = subprocess.run(command, env=environment(**s3), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    folder = Path(done.stdout.splitlines()[-1])
    assert pd.read_csv(folder / "metrics" / "impact.csv")["ratio"].tolist() == [0.4, 1]
    assert "| gender | female | 200 | 0.400 (" in (tmp_path / "card.md").read_text()
    assert json.loads((folder / "incident.json").read_text())["ratios"][0]["ratio"] == 0.4


@needs_extra
def test_the_service_reads_only_under_its_prefix(s3, tmp_path):
    with serving(tmp_path, "--allow", "s3://ml-data/fraud", **s3) as service:
        result = service.evaluate("s3://ml-data/fraud/eval.parquet").json()
        assert {row["group"]: row["dir"] for row in result["groups"]} == {"female": 0.94, "male": 1}
        assert service.evaluate("s3://ml-data/fraud").json()["rows"] == 1200
        for key in (
            "fraud-private/eval.parquet",
            "fraud/../fraud-private/eval.parquet",
            "fraud*/eval.parquet",
        ):
            assert service.evaluate(f"s3://ml-data/{key}").status_code == 403
        assert service.evaluate("s3://ml-data/fraud/absent.parquet").status_code == 422
