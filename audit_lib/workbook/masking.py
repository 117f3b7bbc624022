"""The de-identification notebooks' own steps. Their counts, rates and gaps come from `measuring`."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from audit_lib.privacy.marks import declared
from audit_lib.privacy.protect import protect
from audit_lib.spans import diagnosis
from audit_lib.spans.api import model_source
from audit_lib.spans.coverage import Coverage, cover, load_coverage, save_coverage
from audit_lib.spans.models import predict
from audit_lib.spans.report import load_report
from audit_lib.spans.suite import Suite, read_suite
from audit_lib.store.folder import Run
from audit_lib.tables import named


def read_gold(run: Run) -> pd.DataFrame:
    """Check the gold documents, and count each group's identifiers and the clusters that they come in.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.

    Returns
    -------
    DataFrame
        A row a group. Under `hide_counts_under` all are hidden, because only notebook 03 knows which are
        safe to show.

    Examples
    --------
    >>> wb.read_gold(run)
    """
    return protect("gold", _suite(run).sizes(), pd.DataFrame(), run.params)


def _suite(run: Run) -> Suite:
    suite = read_suite(run.params.gold, run.params)
    run.record(data_sha256=suite.sha256)
    return suite


def mask(run: Run, model: Any = None) -> Coverage:
    """Lay a model's masks over the gold spans, and store the offsets.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.
    model : optional
        A Hugging Face name or pipeline, a spaCy pipeline, a Presidio analyzer, or a function from a text to
        its spans. The default is the params' `model` or `predictions`.

    Returns
    -------
    Coverage
        What the masks cover. It holds no text.

    Examples
    --------
    >>> coverage = wb.mask(run, spacy.load("en_core_web_sm"))
    """
    suite = _suite(run)
    predictions = predict(model_source(run.params) if model is None else model, suite, run.params)
    run.record(model_version=predictions.version)
    coverage = cover(suite, predictions, run.params)
    save_coverage(run, coverage)
    return coverage


def kind_rates(run: Run) -> pd.DataFrame:
    """Load the leakage and recall of each kind of identifier, over all groups.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.

    Returns
    -------
    DataFrame
        A row for each label, band of length and kind of letters, and each metric.

    Examples
    --------
    >>> wb.plot_kinds(wb.kind_rates(run))
    """
    return named(declared(run.load("factor_rates")), "factor_rates")


def like_for_like(
    run: Run, factors: Callable[[pd.DataFrame], Mapping[str, Any]] | None = None
) -> pd.DataFrame:
    """Measure each leading gap again, with both groups weighted to one mix of identifiers.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.
    factors : callable, optional
        From the gold spans (`label`, `start`, `end` and `non_ascii`) to a dict of columns, each of which is
        held equal in turn. The default is the label, the length and the letters.

    Returns
    -------
    DataFrame
        A row for each gap and factor. `result` says whether the gap remains.

    Examples
    --------
    >>> wb.like_for_like(run, lambda spans: {"opens the note": spans["start"] == 0})
    """
    report, coverage = load_report(run), load_coverage(run)
    own = pd.DataFrame(factors(coverage.spans)) if factors else None
    table = diagnosis.like_for_like(coverage, report.comparisons, run.params, own)
    return protect("like_for_like", table, report.factor_rates, run.params)
