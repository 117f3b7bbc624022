"""The edits to the package that the docs describe, made in a copy of it."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from sklearn.metrics import jaccard_score

from tests.support import ROOT, Stored, confusion_rows, visible_text

pytestmark = pytest.mark.slow

TABLE = confusion_rows(a=(400, 100, 100, 400), b=(150, 150, 150, 150))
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


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """A run by a copy that has one more metric, and one more view of records."""
    folder = tmp_path_factory.mktemp("copy")
    for name in ("audit_lib", "notebooks"):
        shutil.copytree(ROOT / name, folder / name)
    path = folder / "audit_lib/metrics.py"
    path.write_text(path.read_text().replace("DECISION_METRICS = {\n", ADDED))
    block = re.search(r"```jinja\n(.*?)```", (ROOT / "docs/frameworks.md").read_text(), re.DOTALL)[1]
    with (folder / "audit_lib/report/templates/records.j2").open("a") as views:
        views.write(block)
    (folder / "house.yaml").write_text(
        "{title: House, citation: Policy, as_of: 2026-01-31, records: [{view: sign_off, title: Sign-off}]}"
    )
    TABLE.to_csv(folder / "t.csv", index=False)
    (folder / "p.yaml").write_text(
        "data: t.csv\ngroups: g\nlabel: y\ndecision: p\ncount: n\nmetrics: overlap\nframeworks: house.yaml\n"
    )
    # The copy comes first on the path, since it is in the working folder.
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", RUN]
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return Stored(folder / "outputs/latest")


def test_a_metric_added_to_one_file_is_measured_judged_and_reported(extended):
    theirs = [jaccard_score(rows["y"], rows["p"], sample_weight=rows["n"]) for _, rows in TABLE.groupby("g")]
    assert theirs == pytest.approx([2 / 3, 1 / 3])
    report = visible_text((extended.folder / "report.html").read_text())
    assert re.search(r"33\.3%[^.]*“b”[^.]*66\.7%[^.]*“a”", report) and "33.3 points" in report


def test_the_block_in_the_docs_is_all_that_a_new_view_takes(extended):
    assert extended.load("house_sign_off")["value"].tolist() == ["MISSING: not given", "1,600"]
    report = (extended.folder / "report.html").read_text()
    assert "Sign-off (1 missing)" in report and "each quarter" in report
