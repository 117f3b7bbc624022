"""De-identification runs, made by the notebooks' own steps with no kernel."""

import hashlib
import json

from audit_lib import workbook as wb
from tests.support import finish, new_run


def span_run(folder, model, gold, own=(), **keys):
    """The finished run and its report. `gold` is a list of documents or a suite's name."""
    if not isinstance(gold, str):
        text = json.dumps(gold)
        gold = folder / f"{hashlib.sha256(text.encode()).hexdigest()[:8]}.json"
        gold.write_text(text)
    run = new_run(folder / "outputs", gold=str(gold), **keys)
    params = run.params
    coverage = wb.mask(run, model)
    rates = wb.rates(wb.count(run, coverage), params)
    wb.save_audit(run, coverage, rates, wb.compare(rates, params))
    run.save(like_for_like=wb.like_for_like(run))
    report = wb.conclude(run, [*wb.find(run), *own])
    finish(run)
    return run, report
