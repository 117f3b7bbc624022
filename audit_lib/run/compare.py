"""Two finished runs side by side, in words that the page and the terminal share."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import pandas as pd

from audit_lib.errors import InputError, quoted
from audit_lib.explain.diagnosis import rows_of
from audit_lib.findings.record import Conclusion, Finding
from audit_lib.findings.wording import (
    INSUFFICIENT,
    METRIC_NAMES,
    amounts,
    interval,
    level,
    measure,
    part_text,
    ratio_text,
    scope_of,
    target_text,
)
from audit_lib.measure.audit import Audit
from audit_lib.measure.sums import tuples, where_of
from audit_lib.measure.verdicts import FAILING
from audit_lib.measure.views import records
from audit_lib.metrics import AMOUNT_METRICS, SPAN_METRICS
from audit_lib.privacy.protect import hide_small_counts
from audit_lib.report.html import page, render
from audit_lib.run.changes import RESULTS, changes, is_ratio, performance
from audit_lib.run.gate import load_result
from audit_lib.run.pairing import NotPaired, run_moments
from audit_lib.run.tested import MEANING, SUBJECT, Checks, differing
from audit_lib.run.verify import require_intact
from audit_lib.spans.report import FairnessReport
from audit_lib.store.folder import Run
from audit_lib.store.results import load_conclusion
from audit_lib.text import full_stop, listed, plural, points, sentences, upper_first

MOVES = RESULTS[:5]


@dataclass(frozen=True)
class Side:
    """One of the two runs. Counts that either run hides are hidden in its `audit`."""

    run: Run
    audit: Audit | FairnessReport
    was_tested: Callable[[Finding], bool]
    conclusion: Conclusion

    @classmethod
    def of(cls, run: Run, other: Run) -> Self:
        audit = load_result(run)
        if other.params.hide_counts_under and "hidden" not in audit.rates:
            audit = hide_small_counts(audit, other.params)
        if isinstance(audit, FairnessReport) and audit.rates["label"].nunique() > 1:
            # A group within one of several labels is compared as a cell of two attributes is.
            audit = replace(audit, rates=audit.rates.assign(segment=None))
        return cls(run, audit, partial(Checks(run).was_tested, found_in=other), load_conclusion(run))

    @property
    def rows(self) -> int:
        """The rows audited, or the documents."""
        return self.audit.rows if isinstance(self.audit, Audit) else self.audit.documents

    @property
    def groups(self) -> set[str]:
        rates = self.audit.all_rates[self.audit.all_rates["second_attribute"].isna()]
        return set(rates["attribute"] + " " + rates["group"])

    def comparisons(self, standing: str) -> list[Any]:
        """The raw and the further comparisons of decisions that have this standing."""
        return rows_of(self.audit.all_comparisons, standing=standing) if isinstance(self.audit, Audit) else []

    def severity_of(self, finding: Finding) -> str:
        """What this run says of a finding of either run."""
        absent = "none" if self.was_tested(finding) else "not tested"
        return next((one.severity for one in self.conclusion.findings if finding.id in one.ids), absent)


@dataclass(frozen=True)
class Comparison:
    """`changes` is the table that `changes.changes` makes. `basis` says whether records are paired."""

    before: Side
    after: Side
    changes: pd.DataFrame
    performance: pd.DataFrame
    paired: bool
    basis: str
    cautions: list[str]

    @property
    def summary(self) -> str:
        results = self.changes["result"]
        compared = int(results.isin([*MOVES, "unchanged"]).sum())
        if not compared:
            return "No gap could be compared: no two groups have enough records to show in both runs."
        moved = [f"{count:,} {name}" for name in MOVES if (count := int((results == name).sum()))]
        said = f"Of {plural(compared, 'comparison')}, {listed(moved) or 'none changed'} significantly."
        if past := int(self.changes["is_past"].sum()):
            said += f" {plural(past, 'is', 'are')} over the limit in the second run."
        if rest := len(results) - compared:
            said += f" Another {rest:,} had too few records to show."
        return said

    @property
    def gate_reasons(self) -> list[str]:
        """Each gap that opened, widened or reversed. Runs with nothing to compare do not pass either.

        Nor does a finding or a segment that newly fails the audit, where no compared gap stands for it.
        A raw gap does not count where the second run's adjusted gap decides.
        """
        if not self.changes["result"].isin([*MOVES, "unchanged"]).any():
            return [self.summary]
        adjusted = {(_place(row), row.metric) for row in self.after.comparisons("adjusted")}
        judged = [
            row for row in tuples(self.changes) if row.scope or (_place(row), row.metric) not in adjusted
        ]
        exceeding = {row.attribute for row in judged if row.is_past}
        new = [
            f"{one.id} newly fails the audit: {full_stop(one.title)}"
            for one in self.after.conclusion.findings
            if one.severity in FAILING and self.before.severity_of(one) not in FAILING
            if one.attribute not in exceeding
        ]
        moved = [
            f"{row.attribute}, {row.group} against {row.reference}: the gap {row.result} "
            f"({change_words(row)['measure']})."
            for row in judged
            if row.result in ("opened", "widened", "reversed")
        ]
        return [*new, *dict.fromkeys(self._newly_failing_segments()), *moved]

    def _newly_failing_segments(self) -> Iterator[str]:
        """Further comparisons that fail in a segment, and failed neither there nor overall before."""
        failed = set(map(_place, self.before.comparisons("breach")))
        for row in self.after.comparisons("breach"):
            place = _place(row)
            if scope_of(row) and place.segment and not {place, place._replace(segment="")} & failed:
                groups, where = listed(sorted(place.groups)), sentences(where_of(row)[0], row.scope)
                yield f"{row.attribute}, {groups}: a gap newly fails the audit ({where})."

    @property
    def favourable(self) -> str:
        before, after = (getattr(side.audit, "favourable", "") for side in (self.before, self.after))
        return f"Before: {before} After: {after}" if before and after and before != after else after or before

    @cached_property
    def findings(self) -> list[dict[str, str]]:
        """Each finding that is new, gone or of another severity."""
        was, now = ({one.id: one for one in side.conclusion.findings} for side in (self.before, self.after))
        severities = {
            name: [side.severity_of(finding) for side in (self.before, self.after)]
            for name, finding in (now | was).items()
        }
        return [
            {"id": name, "title": (was | now)[name].title, "before": before, "after": after}
            for name, (before, after) in severities.items()
            if before != after
        ]

    @property
    def performance_words(self) -> pd.DataFrame:
        rows = map(_performance_words, self.performance.itertuples())
        return pd.DataFrame(rows, columns=["Over everyone", "Before", "After", "Change"])

    def to_dict(self) -> dict[str, Any]:
        sides = {
            key: {"run": side.run.folder.name, "rows": side.rows, "verdict": side.conclusion.verdict}
            for key, side in (("before", self.before), ("after", self.after))
        }
        words = {
            name: getattr(self, name) for name in ("summary", "favourable", "paired", "basis", "cautions")
        }
        tables = {"changes": records(self.changes), "performance": records(self.performance)}
        return sides | words | tables | {"findings": self.findings}


class _Place(NamedTuple):
    """Whom a comparison is between, and in which segment."""

    attribute: str
    groups: frozenset[str]
    segment: str


def _place(row: Any) -> _Place:
    """A stage in a segment is named by its scope."""
    segment = row.scope if getattr(row, "basis", "") == "stages" else where_of(row)[0]
    return _Place(row.attribute, frozenset((row.group, row.reference)), segment)


def compare_runs(before: Run, after: Run) -> Comparison:
    """Both runs are judged by the second one's metrics and limits."""
    _require_comparable(before, after)
    first, second = Side.of(before, after), Side.of(after, before)
    try:
        moments = run_moments(before, after)
        basis = "Both runs decided on the same records, so each record is paired with itself."
    except NotPaired as reason:
        moments = None
        basis = (
            f"Records are not paired: {reason}. The runs count as independent samples, "
            "which makes intervals too wide if they share people."
        )
    table = changes(first.audit, second.audit, after.params, moments)
    overall = performance((before, first.audit), (after, second.audit))
    return Comparison(
        first, second, table, overall, moments is not None, basis, list(_cautions(first, second))
    )


def _require_comparable(before: Run, after: Run) -> None:
    for run in (before, after):
        require_intact(
            run, lambda name: name.startswith(("tables/", "metrics/", "findings.json", "params.yaml"))
        )
    if bool(before.params.gold) != bool(after.params.gold):
        raise InputError("One run audits de-identification and the other decisions. Compare two of a kind.")
    if before.params.measured.kind != after.params.measured.kind:
        raise InputError("The runs audit different kinds of decision. Compare two of a kind.")
    if before.params.measured.favourable != after.params.measured.favourable:
        raise InputError(
            "The runs differ in `adverse`, so their gaps point opposite ways. Run one again to match."
        )
    one, two = (run.facts("spans").get("attributes", run.params.groups) for run in (before, after))
    if not set(one) & set(two):
        raise InputError(
            f"The runs share no attribute: one has {quoted(one)} and the other {quoted(two)}. "
            "Compare runs with the same `groups`."
        )


def _cautions(before: Side, after: Side) -> Iterator[str]:
    one, two = before.run.params, after.run.params
    given = [{key: getattr(params, key) for key in (*SUBJECT, *MEANING)} for params in (one, two)]
    if subjects := differing(given[0], given[1], SUBJECT):
        both = (f"{key} {given[0][key]!r}, then {given[1][key]!r}" for key in subjects if key != "gold")
        yield f"The runs may audit different things ({'; '.join(both) or 'other gold spans'})."
    keys = differing(given[0], given[1], MEANING)
    targets = [[target_text(name, own.scale(name), own) for name in two.metrics] for own in (one, two)]
    if targets[0] != targets[1]:
        keys.append("targets")
    if before.run.provenance["protocol_version"] != after.run.provenance["protocol_version"]:
        keys.append("protocol version")
    if keys:
        yield f"The runs differ in {listed(keys, 12)}, so results can differ for the same model."
    for which, only in (("first", before.groups - after.groups), ("second", after.groups - before.groups)):
        if only:
            yield f"Only in the {which} run, so not compared: {listed(sorted(only))}."


def _performance_words(row: Any) -> list[str]:
    """The measure, before, after and the change. A rate's change is in points."""
    name = upper_first(METRIC_NAMES[row.metric])
    if row.metric not in ("selection_rate", *AMOUNT_METRICS, *SPAN_METRICS):
        name += f", by the {row.truth}"
    if math.isnan(row.change):
        change = ""
        if pd.notna([row.before_against, row.after_against]).all():
            name += f" (“{row.before_against}”, then “{row.after_against}”)"
    elif row.metric == "auc":
        change = f"{row.change:+.3f}".replace("-", "−")
    elif row.metric in AMOUNT_METRICS:
        change = amounts(row.change, signed=True)[0]
    else:
        change = points(row.change, signed=True)
    levels = (
        "not measured" if math.isnan(one) else level(row.metric, one) for one in (row.before, row.after)
    )
    return [name, *levels, change]


def change_words(row: Any) -> dict[str, str]:
    """One row of the changes as text. Figures that cannot be shown are empty."""
    ratio = is_ratio(row)

    def size(value: float, unit: str = "") -> str:
        if math.isnan(value):
            return ""
        if row.scale == "amount":
            return f"{value:+.2f} SD".replace("-", "−")
        return ratio_text(value, row.limit) + unit if ratio else points(value, signed=True)

    def ends(low: float, high: float) -> str:
        if row.scale == "amount" and not math.isnan(low):
            return f"{size(low)} to {size(high)}"
        return interval(low, high, ratio=ratio, signed=True)

    named = {"unchanged": "not significant", "insufficient": INSUFFICIENT}
    limit = {
        (True, True): "still over its limit",
        (False, True): "now over its limit",
        (True, False): "now within its limit" if row.settled else "within its limit, not certain",
    }
    return {
        "measure": sentences(
            measure(row.kind, row.metric, row.truth) + part_text(row.level, row.segment, ""), row.scope
        ),
        "before": size(row.before),
        "after": size(row.after),
        "after_interval": ends(row.after_low, row.after_high),
        "change": size(row.change, "×"),
        "interval": ends(row.low, row.high),
        "result": named.get(row.result, row.result),
        "limit": limit.get((row.was_past, row.is_past), ""),
    }


def comparison_page(comparison: Comparison) -> str:
    body = render("compare_page", comparison=comparison, change_words=change_words, moves=MOVES)
    return page(f"{comparison.before.run.folder.name} against {comparison.after.run.folder.name}", body)
