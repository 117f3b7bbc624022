from types import SimpleNamespace

import pandas as pd
import pytest

import audit_lib
from audit_lib import workbook as wb
from tests.explain.steps import decide
from tests.internals import lower_limits
from tests.support import cut_short, run_cells, with_few_trees

# None of these calls the model.
UNTESTED = ("cross_check", "bootstrap", "label_effects", "gap_patterns", "uneven_blanks", "hidden_slices")


@pytest.fixture
def brief(monkeypatch, unrendered):
    """The notebooks with every call of the model and every kind of refit, and little else."""
    with_few_trees(monkeypatch, 5)
    lower_limits(monkeypatch, rows_for_kernel_shap=4, refits=3)
    for name in (name for name in wb.__all__ if name.startswith("plot_")):
        monkeypatch.setattr(wb, name, lambda *_, **__: wb.say())
    for name in UNTESTED:
        monkeypatch.setattr(wb, name, lambda *_: pd.DataFrame())


@pytest.fixture
def audited(tmp_path, brief):
    """`audit_lib.audit` without kernels: the cells of all five notebooks, or as far as the decisions."""

    def audited(data, *, whole=False, **keys):
        result = SimpleNamespace()

        def steps(run):
            if whole:
                result.report = run_cells(run, brief=True).report
            else:
                decide(run)

        keys = {"groups": "sex", "label": "repaid"} | keys
        result.run = cut_short(lambda: audit_lib.audit(data, outputs=tmp_path, **keys), steps)
        result.decisions = pd.read_parquet(result.run.data("output_log.parquet"))["decision"].tolist()
        return result

    return audited
