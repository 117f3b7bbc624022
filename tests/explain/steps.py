"""The notebooks' steps without their pages and pictures, so that a test runs only as far as it looks."""

from dataclasses import replace

import pandas as pd
from nbformat.v4 import new_code_cell

from audit_lib import workbook as wb
from tests.support import ROOT, Worked, code_cells, executed, new_run, visible_text

# Notebook 04's cells that can name a cause, with those that they need.
CAUSE_CELLS = {
    *("parameters", "imports", "open-run", "sample", "direct-use", "probe-model", "importance-method"),
    *("proxy-probe", "label-formula", "label-learner", "label", "proxy-use", "pattern", "missingness"),
    "skipped",
}


def decided(folder, people, **keys):
    """The run after notebooks 01 and 02."""
    people.to_csv(folder / "people.csv", index=False)
    return decide(
        new_run(folder / "outputs", **{"data": str(folder / "people.csv"), "groups": ["sex"]} | keys)
    )


def decide(run, classifier=None):
    wb.keep_rows(run, wb.read_rows(run))
    wb.decide(run, wb.load_model(run, classifier))
    return run


def measure_gaps(run):
    """Save notebook 03's audit."""
    cells = wb.group_by(run)
    rates = wb.rates(wb.count(run, cells), run.params)
    return wb.save_audit(run, cells, rates, wb.compare(rates, run.params))


def measure(run):
    """Save notebook 03's audit, and give notebook 04's sample."""
    measure_gaps(run)
    return wb.draw_sample(run)


def sampled(folder, people, **keys):
    return measure(decided(folder, people, **keys))


def measured(folder, people, **keys):
    """The run after notebook 03."""
    measure_gaps(run := decided(folder, people, **keys))
    return run


def found(folder, people, **keys):
    """The findings of an audit that looks for no cause."""
    return wb.find(measured(folder, people, **keys))


def diagnose(run, *more_cells, trees=30):
    """Run notebook 04's own cells that can name a cause, with that many trees in the probe."""
    cells = []
    for cell in code_cells(ROOT / "notebooks/04_diagnose_mechanisms.ipynb"):
        if cell.id in {*CAUSE_CELLS, *more_cells}:
            # Nobody looks at what the cell shows.
            cells.append(new_code_cell(f"{cell.source}\nNone", id=cell.id, metadata=cell.metadata))
        if cell.id == "probe-model":
            cells.append(new_code_cell(f"probe_model.set_params(n_estimators={trees})"))
    list(executed(cells, run))


def examined(folder, people, **keys):
    """The conclusion from every test of a cause. No gap is shared among features, and no repair is tried."""
    diagnose(run := measured(folder, people, **keys), "slices")
    wb.conclude(run, wb.find(run))
    return Worked(run, {})


def aimed(sample, attribute, group, reference, **fields):
    """What `repair_focus` gives, changed by the analyst to this gap in selection, with no cause."""
    none = pd.DataFrame()
    gap = {"attribute": attribute, "group": group, "reference": reference}
    biased = pd.DataFrame([gap | {"reading": "established"}])
    focus = wb.repair_focus(sample, direct_use=none, neutralised=none, label_effects=biased, patterns=none)
    return replace(focus, **gap | {"metric": "selection_rate", "truth": "label", "cause": ""} | fields)


def run_of(sample):
    return wb.open_run(str(sample.data("table.parquet").parents[1]))


def repairs_section(sample, repairs, verdicts):
    """The text that the report has on these repairs."""
    (run := run_of(sample)).save(repairs=repairs, repair_verdicts=verdicts)
    return visible_text(wb.conclude(run, []).repairs().markup)


def repaired(sample, candidates=None):
    """The effects and verdicts of the repairs of the leading gap."""
    none = pd.DataFrame()
    moves = wb.neutralise_proxies(sample, none)
    focus = wb.repair_focus(sample, direct_use=none, neutralised=moves, label_effects=none, patterns=none)
    return wb.try_repairs(sample, focus, none, candidates)
