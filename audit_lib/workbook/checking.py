"""Notebook 03's second looks at the rates, none of which is judged."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from audit_lib.data.counts import NOT_RECORDED, Counts
from audit_lib.data.numbers import numbers_in
from audit_lib.data.sample import by_weight
from audit_lib.explain import profile
from audit_lib.explain.profile import MOST_ROWS, bootstrap_gap, quantile_table
from audit_lib.measure.audit import Audit
from audit_lib.measure.decisions import answers_by_level
from audit_lib.measure.harms import headline_gap
from audit_lib.measure.sums import undivided
from audit_lib.params.schema import Params
from audit_lib.privacy.marks import declared, marks_of
from audit_lib.privacy.own_tables import ROW_NUMBER
from audit_lib.privacy.protect import protect
from audit_lib.store.datasets import audited_table, sample_of
from audit_lib.store.folder import Run
from audit_lib.tables import named

_SAMPLED = 5000


@dataclass(frozen=True)
class Decisions:
    """A sample of people, under the names that `MetricFrame` takes. `groups` has a column an attribute."""

    y_true: np.ndarray
    y_pred: np.ndarray
    groups: pd.DataFrame
    yes_or_no: bool
    labelled: bool

    def __repr__(self) -> str:
        return f"Decisions on a sample of {len(self.y_pred):,} rows"


def sample_decisions(run: Run) -> Decisions:
    """Draw a seeded sample of up to 5,000 audited rows, in the form that fairlearn takes.

    Rows are drawn in proportion to any sampling weights.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.

    Returns
    -------
    Decisions
        `y_pred` is 1 for a positive decision, the best tier or the last class, if `yes_or_no`; otherwise it
        is the amount or the exposure. `y_true` is the label if every row is `labelled`, and otherwise
        repeats `y_pred`. `groups` has a column for each attribute.

    Examples
    --------
    >>> sample = wb.sample_decisions(run)
    >>> MetricFrame(metrics=selection_rate, y_true=sample.y_true, y_pred=sample.y_pred,
    ...             sensitive_features=sample.groups).by_group
    """
    params = run.params
    rows = by_weight(sample_of(run, audited_table(run)[0], size=_SAMPLED), _SAMPLED, params.seed)
    facts = {str(name): column.to_numpy() for name, column in rows.counts.facts.items()}
    answers = answers_by_level(facts, "label", "decision", rows.counts, params)
    decided = [(decision.astype(int), label) for _, decision, label in answers if decision is not None]
    given, label = decided[-1] if decided else (numbers_in(rows.counts)[params.measured.mean], None)
    labelled = label is not None and bool((label != NOT_RECORDED).all())
    groups = rows.counts.groups.astype(str).rename_axis(ROW_NUMBER)
    return Decisions(np.asarray(label if labelled else given), given, groups, bool(decided), labelled)


def beside_rates(frames: Mapping[str, Any], rates: pd.DataFrame) -> pd.DataFrame:
    """Put fairlearn's figures for each large enough group beside our rates.

    Parameters
    ----------
    frames : dict
        A `MetricFrame` for each attribute. A metric is matched with ours by its name.
    rates : DataFrame
        What `rates` gave.

    Returns
    -------
    DataFrame
        `fairlearn` is its figure on the sample, and `value`, `low` and `high` are ours on all the rows. An
        attribute with a hidden rate is left out.

    Examples
    --------
    >>> wb.beside_rates({"sex": frame}, rates)
    """
    theirs = pd.concat(
        frame.by_group.rename_axis("group")
        .reset_index()
        .melt("group", None, "metric", "fairlearn")
        .assign(attribute=name)
        for name, frame in frames.items()
    )
    ours = undivided(rates[rates["truth"] == "label"])
    ours = ours[~ours["level"].isin(ours["level"].dropna().unique()[:-1])]
    shown = ours[~ours["insufficient"]]
    keys = ["attribute", "group", "metric"]
    withheld = pd.MultiIndex.from_frame(ours.drop(shown.index)[keys])
    theirs = theirs[~pd.MultiIndex.from_frame(theirs[keys]).isin(withheld)]
    table = (
        shown[keys[:2]]
        .drop_duplicates()
        .merge(theirs)
        .merge(shown[[*keys, "value", "low", "high"]], how="left")
    )
    # Beside a hidden rate, exact figures would undo the hiding.
    protected = ours["attribute"][marks_of(ours)]
    return named(declared(table[~table["attribute"].isin(protected)]), "beside_rates")


def cross_check(run: Run) -> pd.DataFrame:
    """Work out every metric again with fairlearn, on the same sample. A disagreement stops the run.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.

    Returns
    -------
    DataFrame
        The largest difference for each metric.

    Examples
    --------
    >>> run.save(cross_check=wb.cross_check(run))
    """
    from audit_lib.measure import cross_check as fairlearn

    rows = sample_of(run, audited_table(run)[0], size=_SAMPLED)
    return named(declared(fairlearn.cross_check(rows.counts, run.params)), "cross_check")


def distributions(run: Run) -> pd.DataFrame:
    """Find the quantiles of the amount or the rank in each group, from a seeded sample.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.

    Returns
    -------
    DataFrame
        A row a group. It is empty for other kinds of decision.

    Examples
    --------
    >>> wb.plot_distributions(wb.distributions(run), params)
    """
    if not run.params.measured.has_mean:
        return pd.DataFrame()
    rows = sample_of(
        run, audited_table(run)[0], size=MOST_ROWS, fields=list(filter(None, [run.params.weight]))
    )
    weights = {"weight": rows.fields[run.params.weight].astype(float)} if run.params.weight else {}
    return quantile_table(rows.counts.with_facts(**weights), run.params)


def bootstrap(cells: Counts, audit: Audit, params: Params) -> pd.DataFrame:
    """Resample the people, for a second interval round the headline gap.

    Parameters
    ----------
    cells : Counts
        What `group_by` gave.
    audit : Audit
        What `save_audit` gave.
    params : Params
        The run's params.

    Returns
    -------
    DataFrame
        One row, with the percentile interval beside the score interval.

    Examples
    --------
    >>> run.save(bootstrap=wb.bootstrap(cells, audit, params))
    """
    resampled = bootstrap_gap(cells, headline_gap(audit, params), params.seed)
    resampled = protect("bootstrap", resampled, audit.all_rates, params)
    return resampled[~marks_of(resampled)]


def scenario_rates(run: Run) -> pd.DataFrame:
    """Measure each group's rates in each of the params' scenarios. They are not judged.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.

    Returns
    -------
    DataFrame
        A row for each scenario, group and metric.

    Examples
    --------
    >>> run.save(scenario_rates=wb.scenario_rates(run))
    """
    return named(profile.scenario_rates(*audited_table(run), run.params), "scenario_rates")
