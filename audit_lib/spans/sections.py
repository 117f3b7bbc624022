"""The sections of a de-identification report. Their wording is in the `spans_` templates."""

import pandas as pd

from audit_lib.findings.names import DETECTED_WORDS
from audit_lib.findings.record import Conclusion
from audit_lib.findings.wording import is_hidden
from audit_lib.report.conclusion import first_screen
from audit_lib.report.html import Html, render
from audit_lib.report.tables import comparisons_table, rate_grid
from audit_lib.spans.diagnosis import FACTOR_WORDS, LIKE_WORDS
from audit_lib.spans.figures import kind_names
from audit_lib.spans.rates import with_owners, worst_first
from audit_lib.spans.report import FairnessReport
from audit_lib.store.folder import Run
from audit_lib.text import lines, plural


def opening(run: Run, report: FairnessReport, conclusion: Conclusion) -> Html:
    subtitle = f"De-identification audit of the model “{report.model}” on “{report.suite}”, {run.started}"
    title = run.params.title or run.params.name
    return first_screen(conclusion, title=title, subtitle=subtitle, warnings=report.warnings)


def section(name: str, run: Run, report: FairnessReport) -> Html:
    """`name` is `gate`, `rates`, `kinds`, `not_audited` or `method`."""

    def grid(rates: pd.DataFrame, rows: pd.DataFrame, title: str) -> pd.DataFrame:
        """The rates in the order of their leakage `rows`, each under its `name` and the cases behind it."""
        names = {
            (row.attribute, row.group): lines(
                row.name, "" if is_hidden(row) else plural(row.support, report.unit)
            )
            for row in rows.itertuples()
        }
        return rate_grid(rates, names, run.params, title)

    rates = with_owners(report.rates)
    return render(
        f"spans_{name}",
        run=run,
        report=report,
        params=run.params,
        rates=rates.assign(name=rates["first_group"] + (", " + rates["label"].astype("string")).fillna("")),
        kinds=report.factor_rates.assign(name=kind_names),
        detected=DETECTED_WORDS[run.params.match],
        factor_words=FACTOR_WORDS,
        like_words=LIKE_WORDS,
        **{one.__name__: one for one in (grid, worst_first, comparisons_table)},
    )
