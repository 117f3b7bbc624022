"""Pair the records of two runs, so that only the decisions or masks that changed add noise to a move."""

import tempfile
from dataclasses import replace
from pathlib import Path

import narwhals as nw
import numpy as np
import pandas as pd

from audit_lib.data.counts import Counts
from audit_lib.data.engine import parquet_rows, row_count
from audit_lib.data.sample import ROW
from audit_lib.data.scan import count_rows
from audit_lib.data.table import Table
from audit_lib.data.values import text
from audit_lib.measure.decisions import decision_sums
from audit_lib.measure.groups import partitions
from audit_lib.measure.intervals import share
from audit_lib.measure.sums import decision_parts, measurable, sides
from audit_lib.measure.variance import by_cluster, crossed_variance
from audit_lib.measure.views import confusion_view
from audit_lib.params.decisions import CheckParams
from audit_lib.spans.coverage import Coverage, load_coverage, partition
from audit_lib.spans.rates import LEAKAGE, RECALL, span_parts, ways_of
from audit_lib.store.datasets import audited_table, write_output_log
from audit_lib.store.folder import Run

_KEY, _SAME, _BEFORE, _AFTER = "__key", "__same", "__before", "__after"
_CONFUSION = ["people", "selected", "tp", "fp", "fn", "tn"]
# By truth, attribute, group and metric: the rate's sampling variance in each audit, and their covariance.
Moments = dict[tuple[str, ...], np.ndarray]


class NotPaired(Exception):
    """The message says why, and completes "Records are not paired: …"."""


def run_moments(before: Run, after: Run) -> Moments:
    """The moments of two runs on the same records. Otherwise it raises `NotPaired`."""
    if after.params.gold:
        return _span_moments(before, after)
    return paired_moments(_paired_counts(before, after), after.params)


def _paired_counts(before: Run, after: Run) -> Counts:
    """The first run's counts, split by the second run's decision as the fact `decision_after`."""
    for own in (before.params, after.params):
        if not own.measured.thresholded or own.weight or own.probabilities or own.stages:
            raise NotPaired(
                "that needs one positive or negative decision a person, with recorded groups and no weights"
            )
    if any(run.params.spark or not (run.folder / "data/audited.parquet").exists() for run in (before, after)):
        raise NotPaired("a run has no data folder")
    same_file = before.provenance["data_sha256"] == after.provenance["data_sha256"]
    # Joining a log can reorder the rows, so their numbers then say nothing.
    by_id = not same_file or bool(before.params.log or after.params.log)
    if by_id and not (before.params.id and after.params.id):
        raise NotPaired("the runs read different files, and do not both name an `id`")
    if before.params.cluster != after.params.cluster:
        raise NotPaired("the runs differ in `cluster`")
    with tempfile.TemporaryDirectory() as scratch:
        table, params, first = _decided(before, Path(scratch, "before.parquet"), by_id=by_id)
        *_, second = _decided(after, Path(scratch, "after.parquet"), by_id=by_id)
        second = second.select(_KEY, _SAME, **{_AFTER: nw.col(_BEFORE)})
        joined = first.join(second, on=[_KEY, _SAME])
        if len({row_count(frame, table) for frame in (first, second, joined)}) > 1:
            raise NotPaired("the runs did not audit the same records with the same groups and labels")
        counts = _counted(replace(table, frame=joined), params)
    for run, decision in ((before, "decision"), (after, "decision_after")):
        if not _reproduces(counts.with_facts(decision=counts.facts[decision]), run):
            raise NotPaired("the runs group or label the records differently")
    return counts


def _decided(run: Run, scratch: Path, *, by_id: bool) -> tuple[Table, CheckParams, nw.LazyFrame]:
    """The run's table and params, and its decided rows with a key and their groups and labels as one text."""
    table, params = audited_table(run)
    write_output_log(table, params.model_copy(update={"id": None}), scratch, run.facts("audit")["threshold"])
    log = nw.from_native(parquet_rows(scratch))
    decisions = log.select(**{ROW: nw.col("record"), _BEFORE: nw.col("decision")}).drop_nulls()
    key, same = nw.col(ROW), nw.lit("")
    if by_id:
        names = [*sorted(params.groups), *filter(None, [params.label, params.outcome])]
        texts = [text(table, table.column(name, "groups")).fill_null("") for name in names]
        key, same = text(table, table.column(params.id or "", "id")), nw.concat_str(texts, separator="\x1f")
    rows = table.frame.join(decisions, on=ROW).with_columns(**{_KEY: key, _SAME: same})
    if by_id and row_count(rows.select(_KEY).unique(), table) < row_count(rows, table):
        raise NotPaired(f"ids repeat in {params.id}")
    return table, params, rows


def _counted(table: Table, params: CheckParams) -> Counts:
    """The second decision rides through the count as one more attribute."""
    unused = dict.fromkeys(("score", "threshold", "top_k", "top_share", "time"))
    own = {"decision": _BEFORE, "decision_positive": [], "groups": [*params.groups, _AFTER], "missing": []}
    plain = params.model_copy(update={**unused, **own, "by": [], "own_metrics": {}})
    # As booleans, because `missing` may list 0 or 1 among the missing values.
    flags = {name: nw.col(name) == 1 for name in (_BEFORE, _AFTER)}
    counts = count_rows(replace(table, frame=table.frame.with_columns(**flags)), plain)
    later = (counts.groups[_AFTER] == "true").to_numpy().astype(np.int8)
    return replace(counts.with_facts(decision_after=later), groups=counts.groups.drop(columns=_AFTER))


def _reproduces(counts: Counts, run: Run) -> bool:
    """Whether the paired counts give the confusion matrices that the run saved, on the attributes in both."""
    sums = decision_sums(counts, run.params)
    for truth, name in (("label", "confusion"), ("outcome", "outcome_confusion")):
        if (saved := run.load(name)).empty:
            continue
        if (mine := confusion_view(sums, truth)).empty:
            return False
        both = saved[saved["attribute"].isin(mine["attribute"])].set_index(["attribute", "group"])
        mine = mine.set_index(["attribute", "group"]).reindex(both.index)
        columns = both.columns.intersection(mine.columns).intersection(_CONFUSION)
        if not (pd.isna(both[columns]) | (both[columns] == mine[columns])).all(axis=None):
            return False
    return True


def paired_moments(counts: Counts, params: CheckParams) -> Moments:
    """From counts of the same people, whose `facts` hold `decision` and the later `decision_after`.

    Each person's influence on a rate is summed within their cluster. One imaginary change of decision each
    way is added, so that a few changed decisions never look certain.
    """
    facts = {name: column.to_numpy() for name, column in counts.facts.items()}
    moments: Moments = {}
    for part in partitions(counts, intersectional=params.intersectional):
        for truth in ("label", "outcome") if "outcome" in facts else ("label",):
            parts = [decision_parts(facts[name], facts.get(truth)) for name in ("decision", "decision_after")]
            for metric in {*params.metrics, "selection_rate"} & set(measurable(parts[0])):
                found = _rate_moments([sides(metric, own) for own in parts], part.codes, facts)
                for name, one in zip(part.names, found, strict=True):
                    moments[truth, part.attribute, name, metric] = one
    return moments


def _rate_moments(runs: list[tuple[np.ndarray, np.ndarray]], group: np.ndarray, facts: dict) -> np.ndarray:
    """`runs` holds, before and after, what each row adds to a metric's numerator and its denominator."""
    people, influences, totals = facts["n"].astype(float), [], [below for _, below in runs]
    for above, below in runs:
        total = np.bincount(group, people * below)
        rate = share(np.bincount(group, people * above), total)
        influences.append(share(above - rate[group] * below, total[group]))
    if "cluster" in facts:
        parts = {str(at): people * part for at, part in enumerate([*influences, *totals])}
        group, people, sums = by_cluster(group, facts["cluster"], parts)
        influences, totals = [*sums.values()][:2], [*sums.values()][2:]
    variances = []
    for influence, size in zip(influences, totals, strict=True):
        usual = share(np.bincount(group, people * size**2), np.bincount(group, people * size) ** 2)
        variances.append(np.bincount(group, people * influence**2) + usual**2)
    return np.column_stack([*variances, np.bincount(group, people * influences[0] * influences[1])])


def _span_moments(before: Run, after: Run) -> Moments:
    """Where both runs masked the same gold spans, only the masks that changed add noise."""
    if not all((run.folder / "data" / "spans.parquet").exists() for run in (before, after)):
        raise NotPaired("a run has no data folder")
    first, second = load_coverage(before), load_coverage(after)
    where = ["document", "start", "end", "label"]
    shared = first.groups.columns.intersection(second.groups.columns)
    if not (
        before.provenance["data_sha256"] == after.provenance["data_sha256"]
        and first.spans[where].equals(second.spans[where])
        and first.groups[shared].equals(second.groups[shared])
    ):
        raise NotPaired("the runs read different gold documents")
    columns, names = second.groups.assign(label=second.spans["label"]), list(second.groups)
    moments: Moments = {}
    for of in [*([name] for name in names), *([name, "label"] for name in names), *second.pairs]:
        part = partition({name: columns[name] for name in of})
        for metric in (LEAKAGE, RECALL) if part.names else ():
            change = _variance_of_change(first, second, part.codes, metric)
            for name, variance in zip(part.names, change, strict=True):
                moments["label", part.attribute, name, metric] = np.array([variance, 0, 0])
    return moments


def _variance_of_change(first: Coverage, second: Coverage, cell: np.ndarray, metric: str) -> np.ndarray:
    runs = [sides(metric, span_parts(coverage, cell)) for coverage in (first, second)]
    return crossed_variance(
        lambda codes: _rate_moments(runs, cell, {"n": np.ones(len(cell)), "cluster": codes}) @ [1, 1, -2],
        list(ways_of(second.spans).values()),
    )
