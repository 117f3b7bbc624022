import pytest
from fairlearn import metrics

from audit_lib import workbook as wb
from tests.explain.steps import decided
from tests.support import messy_people


def test_a_metric_that_fairlearn_gives_otherwise_stops_the_run(tmp_path, monkeypatch):
    run = decided(tmp_path, messy_people(400), label="paid", score="age", threshold=40)
    agreement = wb.cross_check(run)
    assert (len(agreement), set(agreement["rows"]), agreement["largest_difference"].max()) == (10, {400}, 0)

    class Disagreeing(metrics.MetricFrame):
        def __init__(self, *, metrics, **others):
            super().__init__(
                metrics=metrics | ({"fpr": metrics["fnr"]} if "fpr" in metrics else {}), **others
            )

    monkeypatch.setattr(metrics, "MetricFrame", Disagreeing)
    with pytest.raises(RuntimeError, match="fpr"):
        wb.cross_check(run)
