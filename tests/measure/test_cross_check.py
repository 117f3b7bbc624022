from dataclasses import replace

import pytest

from audit_lib import workbook as wb
from audit_lib.metrics import METRICS
from tests.explain.steps import decided
from tests.support import messy_people


def test_a_wrong_metric_stops_the_run(tmp_path, monkeypatch):
    run = decided(tmp_path, messy_people(400), label="paid", score="age", threshold=40)
    agreement = wb.cross_check(run)
    assert (len(agreement), set(agreement["rows"]), agreement["largest_difference"].max()) == (10, {400}, 0)

    monkeypatch.setitem(METRICS, "fpr", replace(METRICS["fpr"], denominator=("fp", "tp")))
    with pytest.raises(RuntimeError, match="fpr"):
        wb.cross_check(run)
