"""The notebooks' steps without their pages and pictures, so that a test runs only as far as it looks."""

import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from audit_lib import workbook as wb
from tests.support import Worked, new_run


def decided(folder, people, **keys):
    """The run after notebooks 01 and 02."""
    people.to_csv(folder / "people.csv", index=False)
    return decide(
        new_run(folder / "outputs", **{"data": str(folder / "people.csv"), "groups": ["sex"]} | keys)
    )


def decide(run):
    wb.keep_rows(run, wb.read_rows(run))
    wb.decide(run, wb.load_model(run))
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


def found(folder, people, **keys):
    """The findings of an audit that looks for no cause."""
    run = decided(folder, people, **keys)
    measure_gaps(run)
    return wb.find(run)


def examined(folder, people, **keys):
    """The conclusion from every test of a cause. No gap is shared among features, and no repair is tried."""
    sample = measure(run := decided(folder, people, **keys))
    probe, importance = wb.proxy_probe(sample, RandomForestClassifier(30, min_samples_leaf=20))
    run.save(
        direct_use=wb.flip_test(sample),
        probe=probe,
        probe_importance=importance,
        label_effects=wb.label_effects(sample),
        neutralised=wb.neutralise_proxies(sample, importance),
        patterns=wb.gap_patterns(sample),
        missingness=wb.uneven_blanks(sample),
        slices=wb.hidden_slices(sample),
    )
    wb.finish_diagnosis(run, sample)
    wb.conclude(run, wb.find(run))
    return Worked(run, {})


def repaired(sample, candidates=None):
    """The effects and verdicts of the repairs of the leading gap."""
    none = pd.DataFrame()
    moves = wb.neutralise_proxies(sample, none)
    focus = wb.repair_focus(sample, direct_use=none, neutralised=moves, label_effects=none, patterns=none)
    return wb.try_repairs(sample, focus, none, candidates)
