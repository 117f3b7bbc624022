from dataclasses import replace

import pytest

from audit_lib.measure.cross_check import Disagreement, cross_check
from audit_lib.metrics import METRICS
from audit_lib.store.datasets import audited_table, sample_of
from audit_lib.workbook.dataset import keep_rows, read_rows
from audit_lib.workbook.deciding import keep_decisions
from tests.support import Params, create_run, messy_people


def test_a_wrong_metric_stops_the_run(tmp_path, monkeypatch):
    messy_people(400).to_csv(tmp_path / "t.csv", index=False)
    params = Params(data=str(tmp_path / "t.csv"), groups=["sex"], label="paid", score="merit", threshold=0)
    run = create_run(params, tmp_path)
    keep_decisions(run, keep_rows(run, read_rows(run)), None)
    rows = sample_of(run, audited_table(run)[0], size=300).counts
    agreement = cross_check(rows, params)
    assert (len(agreement), set(agreement["rows"]), agreement["largest_difference"].max()) == (10, {300}, 0)

    monkeypatch.setitem(METRICS, "fpr", replace(METRICS["fpr"], denominator=("fp", "tp")))
    with pytest.raises(Disagreement, match="fpr"):
        cross_check(rows, params)
