"""Notebook 03, for decisions and for spans: counts, then rates, then gaps."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pandas as pd

from audit_lib.api import adjuster_of
from audit_lib.data.counts import Counts
from audit_lib.data.scan import count_rows
from audit_lib.errors import InputError, quoted
from audit_lib.findings.templating import paragraphs
from audit_lib.measure import verdicts as judging
from audit_lib.measure.audit import Audit, assemble
from audit_lib.measure.decisions import decision_sums
from audit_lib.measure.rates import group_rates
from audit_lib.measure.scope import refuse_unmeasurable
from audit_lib.measure.sums import WHERE, filled
from audit_lib.measure.views import confusion_view
from audit_lib.params.decisions import CheckParams
from audit_lib.params.schema import Params
from audit_lib.privacy.marks import declared, hidden_rates, rounded_groups
from audit_lib.privacy.protect import hide_small_counts, shared_comparisons, with_marks
from audit_lib.privacy.rounding import rounded_rates
from audit_lib.report import tables as comparison_tables
from audit_lib.spans import measuring as spans
from audit_lib.spans.coverage import Coverage
from audit_lib.spans.rates import span_sums
from audit_lib.spans.report import FairnessReport, save_report
from audit_lib.store import results
from audit_lib.store.datasets import audited_table
from audit_lib.store.folder import Run
from audit_lib.tables import named

_KEYS = ["truth", "attribute", "group", "metric"]


def group_by(run: Run) -> Counts:
    """Read the audited rows once, into cells of people who are alike in all that the audit needs.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.

    Returns
    -------
    Counts
        The cells, from which every rate follows.

    Examples
    --------
    >>> cells = wb.group_by(run)
    """
    return count_rows(*audited_table(run))


def count(run: Run, cells: Counts | Coverage) -> pd.DataFrame:
    """Add up the numerator and denominator of each metric, for each group and each truth.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.
    cells : Counts or Coverage
        What `group_by` gave, or for spans `load_coverage`.

    Returns
    -------
    DataFrame
        The columns `hidden` and `rounded`, where it has them, mark the rows that are hidden or rounded
        when shown or saved.

    Examples
    --------
    >>> counts = wb.count(run, wb.group_by(run))
    """
    params = run.params
    if isinstance(cells, Coverage):
        sums = span_sums(cells)
    else:
        refuse_unmeasurable(cells, params)
        sums = decision_sums(cells, params)
    counts = with_marks(sums, params)
    counts.to_parquet(run.data("counts.parquet"))
    if "hidden" in counts:
        run.write(hidden=hidden_rates(counts).reset_index(drop=True))
    if "rounded" in counts:
        run.write(rounded=rounded_groups(counts).reset_index(drop=True))
    return named(counts, "counts")


def confusion(counts: pd.DataFrame, truth: str = "label") -> pd.DataFrame:
    """Lay the counts out as confusion matrices.

    Parameters
    ----------
    counts : DataFrame
        What `count` gave.
    truth : str
        `label` or `outcome`.

    Returns
    -------
    DataFrame
        A row a group: its people, how many were selected, and `tp`, `fp`, `fn` and `tn`.

    Examples
    --------
    >>> wb.confusion(counts, "outcome")
    """
    return named(confusion_view(rounded_rates(counts), truth), "confusion")


def rates(counts: pd.DataFrame, params: CheckParams) -> pd.DataFrame:
    """Turn the counts into each group's rates, with 95% confidence intervals.

    Parameters
    ----------
    counts : DataFrame
        What `count` gave, in any order.
    params : Params
        The run's params.

    Returns
    -------
    DataFrame
        The counts with `value`, `low` and `high`. A rate on fewer than `min_count` records is
        `insufficient`, and `is_reference` marks the group that others are compared with.

    Examples
    --------
    >>> rates = wb.rates(counts, params)
    >>> rates.query("metric == 'tpr'")
    """
    with _edited_table("rates", counts) as table:
        return named(group_rates(table, params), "rates")


def compare(rates: pd.DataFrame, params: CheckParams) -> pd.DataFrame:
    """Compare the groups' rates, and judge each gap and ratio against its limit.

    Parameters
    ----------
    rates : DataFrame
        What `rates` gave, in any order.
    params : Params
        The run's params.

    Returns
    -------
    DataFrame
        A row a comparison. `status` applies the limit to the estimate, and `significant` is corrected for
        the number of comparisons.

    Examples
    --------
    >>> gaps = wb.compare(rates, params)
    >>> gaps.query("status == 'fail' and significant")
    """
    with _edited_table("compare", rates) as table:
        return named(shared_comparisons(judging.compare(table, params), table, params), "comparisons")


def in_words(gaps: pd.DataFrame, params: Params | None = None) -> pd.DataFrame:
    """Word the judged comparisons as a reviewer reads them.

    Parameters
    ----------
    gaps : DataFrame
        Rows from `compare`, or an audit's `further_comparisons`.
    params : Params, optional
        They supply the report's words for people and decisions.

    Returns
    -------
    DataFrame
        Text, worst first, with the group that fares worse named first.

    Examples
    --------
    >>> wb.in_words(gaps.query("kind == 'impact'"), params)
    """
    look = "further_in_words" if "basis" in gaps else "in_words"
    return named(declared(comparison_tables.in_words(gaps, params)), look)


@contextmanager
def _edited_table(step: str, table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Groups that were renamed alike are refused: their intervals and AUC do not add up as counts do."""
    advice = "To merge groups, use `coding`, or derive a column in notebook 01."
    table = _unindexed(table)
    try:
        keys = pd.DataFrame({key: table[key] for key in [*_KEYS, *filled(table, *WHERE)]})
        if len(twice := keys[keys.duplicated()]):
            row = twice.iloc[0]
            raise InputError(f"{step}: {row['attribute']} {row['group']} has {row['metric']} twice. {advice}")
        yield table
    except KeyError as error:
        raise InputError(
            f"{step}: the table lacks {error}. Pass it with all its columns. {advice}"
        ) from error


def _unindexed(table: pd.DataFrame) -> pd.DataFrame:
    """Columns that were made the index are columns again."""
    names = [name for name in table.index.names if name is not None and name not in table]
    return table.reset_index(names) if names else table


def save_audit(
    run: Run, cells: Counts | Coverage, rates: pd.DataFrame, gaps: pd.DataFrame
) -> Audit | FairnessReport:
    """Reach the verdicts, and save the tables that the report is written from.

    It adds the comparisons that the totals cannot make, such as the gaps at equal `controls`. If the gaps are
    not those that the data and the params give, the report says so, nothing passes, and the gate fails.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.
    cells : Counts or Coverage
        What `group_by` gave, or for spans `load_coverage`.
    rates, gaps : DataFrame
        What `rates` and `compare` gave.

    Returns
    -------
    Audit or FairnessReport
        The same result as `audit_lib.check` gives, with small counts hidden.

    Examples
    --------
    >>> audit = wb.save_audit(run, cells, rates, gaps)
    >>> audit.verdict
    """
    params, rates, gaps = run.params, _unindexed(rates), _unindexed(gaps)
    unedited = group_rates(pd.read_parquet(run.data("counts.parquet")), params)
    for name, table, needed in (
        ("rates", rates, unedited),
        ("gaps", gaps, full := compare(unedited, params)),
    ):
        if absent := [column for column in needed if column not in table]:
            raise InputError(
                f"save_audit: {name} lacks the columns {quoted(absent, 4)}. Pass it with all of them."
            )
    rates, gaps = _whole_groups(rates, unedited), gaps.reset_index(drop=True)
    doubts = [] if _judged(gaps) == _judged(full) else [_edited(rates, unedited)]
    run.update_manifest(edited=[*doubts, *(cells.doubts if isinstance(cells, Counts) else ())])
    if isinstance(cells, Coverage):
        report = spans.assemble(cells, rates, gaps, params, doubts)
        save_report(run, report)
        return replace(report, data_gaps=named(report.data_gaps, "data_gaps"))
    if "rounded" in unedited and not doubts:
        gaps = judging.compare(unedited, params)
    table, decided = audited_table(run)
    audit = assemble(cells, rates, gaps, params, doubts, adjuster_of(table, cells, decided))
    audit = hide_small_counts(audit, params)
    results.save_audit(run, audit)
    shown: dict[str, Any] = {
        name: named(audit[name], name) for name in ("exclusions", "changes", "twins", "data_gaps")
    }
    return replace(audit, **shown)


def _whole_groups(rates: pd.DataFrame, unedited: pd.DataFrame) -> pd.DataFrame:
    """The report's tables need every metric of each group that is still there, in the usual order."""
    if unedited.empty:
        return unedited
    if rates.empty:
        raise InputError("save_audit: rates has no rows. Loosen the line that selects them.")
    who, keys = ["attribute", "group"], [*_KEYS, *filled(unedited, "level"), *filled(unedited, "segment")]
    both = pd.concat([rates, unedited.merge(rates[who].drop_duplicates()).assign(is_reference=False)])
    both = both.drop_duplicates(keys).merge(unedited[keys].reset_index(names="place"), how="left")
    both["is_reference"] = both.groupby(who)["is_reference"].transform("any")
    return both.sort_values("place", kind="stable", ignore_index=True).drop(columns="place")


def _judged(gaps: pd.DataFrame) -> set[tuple]:
    where = filled(gaps, *WHERE)
    rows = gaps.loc[
        gaps["standing"].notna(), [*_KEYS, *where, "kind", "reference", "value", "limit", "standing"]
    ]
    return set(
        rows.fillna({"value": -2} | dict.fromkeys(where, "")).round(9).itertuples(index=False, name=None)
    )


def _edited(rates: pd.DataFrame, unedited: pd.DataFrame) -> str:
    kept = set(zip(rates["attribute"], rates["group"], strict=True))
    groups = dict.fromkeys(zip(unedited["attribute"], unedited["group"], strict=True))
    return " ".join(paragraphs("notes", "edited_gaps", left_out=[one for one in groups if one not in kept]))
