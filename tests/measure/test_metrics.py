"""A metric is defined in one file."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from sklearn.metrics import jaccard_score

from tests.support import ROOT, confusion_rows, visible_text

ADDED = """DECISION_METRICS = {
    "overlap": Metric(
        "overlap", ("tp",), ("tp", "fp", "fn"), better="higher", event="were rightly {positive}"
    ),
"""
RUN = """
from tests.support import main, without_kernels
with without_kernels():
    raise SystemExit(main(["run", "p.yaml", "--outputs", "outputs"]))
"""


@pytest.mark.slow
def test_a_metric_added_to_that_file_is_measured_judged_and_reported(tmp_path):
    for name in ("audit_lib", "notebooks"):
        shutil.copytree(ROOT / name, tmp_path / name)
    path = tmp_path / "audit_lib/metrics.py"
    path.write_text(path.read_text().replace("DECISION_METRICS = {\n", ADDED))
    table = confusion_rows(a=(400, 100, 100, 400), b=(150, 150, 150, 150))
    table.to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "p.yaml").write_text(
        "data: t.csv\ngroups: g\nlabel: y\ndecision: p\ncount: n\nmetrics: overlap\n"
    )
    # The copy comes first on the path, since it is in the working folder.
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", RUN]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    theirs = [jaccard_score(rows["y"], rows["p"], sample_weight=rows["n"]) for _, rows in table.groupby("g")]
    assert theirs == pytest.approx([2 / 3, 1 / 3])
    report = visible_text((tmp_path / "outputs/latest/report.html").read_text())
    assert re.search(r"33\.3%[^.]*“b”[^.]*66\.7%[^.]*“a”", report) and "33.3 points" in report
