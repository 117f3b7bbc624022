"""From a framework to its records. Each view is a block of `templates/records.j2`.

A view that needs figures has a function in `_FACTS`. It takes the run's `Sources` and the
framework, and returns what the block may use.
"""

from collections.abc import Callable

import pandas as pd

from audit_lib.data.counts import UNSPECIFIED
from audit_lib.data.keys import setting_for
from audit_lib.data.labels import answer_key, non_answers
from audit_lib.explain.diagnosis import rows_of
from audit_lib.explain.pay_gaps import QUARTILES
from audit_lib.findings.templating import paragraphs
from audit_lib.measure.comparisons import RARE_GAP
from audit_lib.measure.groups import FEWEST_TESTED
from audit_lib.measure.intervals import ALPHA
from audit_lib.metrics import DECISION_METRICS
from audit_lib.params.sections import Limits
from audit_lib.report.records import categories, results
from audit_lib.report.records.definition import (
    MISSING,
    Facts,
    Framework,
    Record,
    Request,
    Sources,
    attributes_by_kind,
    known_kinds,
)
from audit_lib.text import as_text, fold


def make_record(request: Request, framework: Framework, sources: Sources) -> Record:
    """The table and the notes of the view that a framework asks for."""
    view, rows = request.view, []

    def row(**cells: object) -> str:
        rows.append(cells)
        return ""

    facts = _FACTS[view](sources, framework) if view in _FACTS else {}
    notes = paragraphs(
        "records",
        view,
        sources=sources,
        framework=framework,
        audit=sources.audit,
        params=sources.params,
        reasons=sources.params.justifications,
        setting_for=setting_for,
        given=lambda text: str(text or "").strip() or MISSING,
        row=row,
        item=lambda name, value: row(item=name, value=str(value)),
        **facts,
    )
    table = facts.get("table", pd.DataFrame(rows)).reset_index(drop=True)
    if "hidden" in table and not table["hidden"].any():
        table = table.drop(columns="hidden")
    marks = int((table.astype(object) == MISSING).to_numpy().sum()) + sum(MISSING in note for note in notes)
    return Record(
        request.title,
        table,
        list(filter(None, [request.note, *notes])),
        name=f"{framework.name}_{view}",
        view=view,
        missing=marks + len(facts.get("lacking", ())),
    )


def _subgroups(sources: Sources, framework: Framework) -> Facts:
    params = sources.params
    return {
        "estimated": [name for name in params.groups if fold(name) in map(fold, params.estimated)],
        "unspecified": UNSPECIFIED,
        "not_disclosed": lambda groups: sorted(non_answers(groups, params) - {UNSPECIFIED}),
        "in_code_order": lambda codes: sorted(codes.items(), key=lambda pair: answer_key(pair[0])),
        "as_text": as_text,
    }


def _metrics(sources: Sources, framework: Framework) -> Facts:
    """Those that were measured, and for a decision the other usual ones. The selected ones come first."""
    measured = dict.fromkeys(sources.audit.rates["metric"])
    names = dict.fromkeys([*(DECISION_METRICS if "selection_rate" in measured else ()), *measured])
    considered = sorted(names, key=lambda name: name not in sources.params.metrics)
    return {"measured": measured, "considered": considered}


def _thresholds(sources: Sources, framework: Framework) -> Facts:
    """The judged metrics' scales, and the `limits` that applied. One that is not ruled out here is listed."""
    params, rates = sources.params, sources.audit.all_rates
    scales = dict(zip(rates["metric"], rates["scale"], strict=True))
    measured = set(scales)
    limits, judged = params.limits, measured.intersection(params.metrics)
    screened = params.judges_screen and "selection_rate" in measured
    used = {
        "impact_warning": screened,
        "impact_critical": screened,
        "harm_ratio": screened and params.measured.ordered,
        "rare_harm_ratio": judged.intersection(params.measured.opportunity) and params.measured.ordered,
        "statistical_parity": "selection_rate" in measured and limits.parity("selection_rate") is not None,
        "equalised_odds": "tpr" in measured and limits.parity("tpr") is not None,
        **dict.fromkeys(("twin_flips", "twin_shift"), params.twins),
        **dict.fromkeys(("proxy_clean", "proxy_present", "proxy_drives"), params.features or params.model),
        "pattern": sources.diagnosed,
        "performance_loss": len(sources.repairs),
    }
    return {
        "scales": {metric: scales[metric] for metric in params.metrics if metric in scales},
        "applied": {key: one.description for key, one in Limits.model_fields.items() if used.get(key, True)},
        "alpha": ALPHA,
        "fewest": FEWEST_TESTED,
        "rare_gap": RARE_GAP,
    }


def _special_categories(sources: Sources, framework: Framework) -> Facts:
    """The attributes that are listed as special or named like it, with the user's basis for each."""
    params, kinds = sources.params, known_kinds(sources.params, [])
    by_kind = attributes_by_kind(params, kinds)
    likely = {attribute for name, kind in kinds.items() if kind.special for attribute in by_kind[name]}
    bases = {name: setting_for(name, params.justifications.special_categories) for name in params.groups}
    return {"special": {name: basis for name, basis in bases.items() if basis or name in likely}}


def _pay(sources: Sources, framework: Framework) -> Facts:
    """`figures` gives the cells of one figure over everyone, if the data have it. Shares are percentages."""
    found = rows_of(sources.pay_gaps)

    def figures(component: str, figure: str) -> list[dict[str, object]]:
        unit = 1 if figure in ("mean", "median") else 100
        return [
            {
                "women": unit * one.women,
                "men": unit * one.men,
                "gap_percent": 100 * one.gap,
                "hidden": one.hidden,
            }
            for one in found
            if (one.component, one.figure) == (component, figure) and pd.isna(one.segment)
        ]

    categories = [
        one._asdict()
        | {"gap_percent": 100 * one.gap}
        | {"reaches_limit": None if pd.isna(one.reaches_limit) else bool(one.reaches_limit)}
        for one in found
        if pd.notna(one.segment)
    ]
    return {"figures": figures, "categories": categories, "quartiles": QUARTILES}


_FACTS: dict[str, Callable[[Sources, Framework], Facts]] = {
    "subgroups": _subgroups,
    "metrics": _metrics,
    "thresholds": _thresholds,
    "special_categories": _special_categories,
    "conditions": _special_categories,
    "confusion": results.confusion,
    "results": results.results,
    "intersections": results.intersections,
    "data_gaps": results.data_gaps,
    "representativeness": results.representativeness,
    "mitigations": results.mitigations,
    "selection_rates": categories.selection_rates,
    "scoring_rates": categories.scoring_rates,
    **dict.fromkeys(("eu_pay_gaps", "eu_pay_categories", "uk_pay_gaps"), _pay),
}
