"""All that the notebooks import: `from audit_lib import workbook as wb`. docs/notebooks.md lists it.

Analysis takes and returns DataFrames, which know how to show themselves, and plots return matplotlib figures
with a computed `title`, `note` and `alt`. A step that has a method takes it as an argument, with a default.
scikit-learn, statsmodels, shap, fairlearn and matplotlib load on first use.
"""

from importlib import import_module
from typing import Any

from audit_lib.explain.profile import score_bands
from audit_lib.findings.record import analyst_finding, annotate
from audit_lib.report.html import say
from audit_lib.run.session import close_run
from audit_lib.spans.coverage import load_coverage
from audit_lib.workbook.checking import (
    beside_rates,
    bootstrap,
    cross_check,
    distributions,
    sample_decisions,
    scenario_rates,
)
from audit_lib.workbook.dataset import cell_sizes, keep_rows, read_rows, scenario_mix, to_frame
from audit_lib.workbook.deciding import decide, load_model, split_rows
from audit_lib.workbook.diagnosing import (
    adjusted_gaps,
    draw_sample,
    finish_diagnosis,
    odds_ratios,
    retrained_gaps,
)
from audit_lib.workbook.display import open_run, open_span_run, show
from audit_lib.workbook.masking import kind_rates, like_for_like, mask, read_gold
from audit_lib.workbook.measuring import compare, confusion, count, group_by, in_words, rates, save_audit
from audit_lib.workbook.own_checks import add_finding
from audit_lib.workbook.pay import cost_remedies, decompose, pay_gaps
from audit_lib.workbook.reporting import conclude, find

# These modules import matplotlib or the modelling libraries, so each loads when one of its names is used.
_ON_FIRST_USE = {
    "explain.label": ("label_effects",),
    "explain.patterns": ("gap_patterns",),
    "explain.probe": ("flip_test", "proxy_probe"),
    "explain.proxies": ("neutralise_proxies",),
    "explain.repairs": (
        "Drop",
        "OneThreshold",
        "Penalise",
        "Regularise",
        "RetrainOnOutcome",
        "Reweight",
        "ShiftGroups",
    ),
    "explain.search": ("repair_focus",),
    "explain.shares": ("gap_shares",),
    "explain.slices": ("hidden_slices", "uneven_blanks"),
    "explain.trial": ("try_repairs",),
    "report.plots.causes": ("plot_proxies", "plot_repairs"),
    "report.plots.rates": ("plot_distributions", "plot_impact", "plot_rates"),
    "report.plots.scores": ("plot_calibration", "plot_roc", "plot_scores", "plot_thresholds"),
    "report.plots.segments": ("plot_segments",),
    "report.plots.waterfall": ("plot_decomposition",),
    "report.plots.spans": ("plot_kinds", "plot_outcomes"),
}

__all__ = [
    "add_finding",
    "adjusted_gaps",
    "analyst_finding",
    "annotate",
    "beside_rates",
    "bootstrap",
    "cell_sizes",
    "close_run",
    "compare",
    "conclude",
    "confusion",
    "cost_remedies",
    "count",
    "decompose",
    "pay_gaps",
    "cross_check",
    "decide",
    "distributions",
    "draw_sample",
    "find",
    "finish_diagnosis",
    "group_by",
    "in_words",
    "keep_rows",
    "kind_rates",
    "like_for_like",
    "load_coverage",
    "load_model",
    "mask",
    "odds_ratios",
    "open_run",
    "open_span_run",
    "rates",
    "read_gold",
    "read_rows",
    "retrained_gaps",
    "sample_decisions",
    "save_audit",
    "say",
    "scenario_mix",
    "scenario_rates",
    "score_bands",
    "show",
    "split_rows",
    "to_frame",
    *(name for names in _ON_FIRST_USE.values() for name in names),
]


def __getattr__(name: str) -> Any:
    for module, names in _ON_FIRST_USE.items():
        if name in names:
            return getattr(import_module(f"audit_lib.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
