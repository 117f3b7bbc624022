"""One finding for each attribute with a significant gap that exceeds its limit, with its related results."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from audit_lib.explain.diagnosis import rows_of
from audit_lib.findings.context import GAPS_NOTEBOOK, Context
from audit_lib.findings.figures import MISSING, Affected, Contrast, Figure, Unit, p_value
from audit_lib.findings.reasons import strata_sentence
from audit_lib.findings.record import Finding, evidence, id_of
from audit_lib.findings.wording import METRIC_NAMES, limit_text, measure, scope_of
from audit_lib.measure.comparisons import RATIOS
from audit_lib.measure.sums import where_of
from audit_lib.metrics import DECISION_METRICS, METRICS
from audit_lib.text import listed


@dataclass(frozen=True)
class Ratio:
    """An impact ratio or a harm ratio that exceeds its limit.

    `event` completes "the share …", and `certain` says that its whole interval is beyond the limit.
    """

    name: str
    event: str
    other: str
    ratio: Figure
    limit: Figure
    critical: bool
    overall: bool
    certain: bool


@dataclass(frozen=True)
class Group:
    """A further comparison that exceeds a limit. `ratio` is given where a ratio is what exceeds it."""

    who: str
    other: str
    among: str
    rates: Contrast
    ratio: Ratio | None


@dataclass(frozen=True, kw_only=True)
class GapFacts:
    """A comparison of two groups, with the worse off first.

    `measure` is "wronged" for the error that costs the person, or else the metric. `among` are those in its
    denominator. The first of the `ratios` decided the finding, if a ratio did. `misses` says that the
    group's mean error is significantly different from 0. Further groups exceed a limit on this measure
    (`alike`), and `people` counts these `others` too, each against one of the `references`.
    `elsewhere` are the remaining groups that exceed one.
    A gap is `raw` where the adjusted gap decides in its place.
    """

    measure: str
    name: str
    truth: str
    among: str
    rates: Contrast
    gap: Figure
    limit: Figure
    p: Figure
    beyond_limit: bool
    small: bool
    people: Affected | None
    times: Figure = MISSING
    standardised: Figure = MISSING
    ratios: list[Ratio] = field(default_factory=list)
    errors: Contrast | None = None
    misses: bool = False
    weighted: Contrast | None = None
    pool: str = ""
    alike: list[Group] = field(default_factory=list)
    references: list[str] = field(default_factory=list)
    elsewhere: list[Group] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    raw: bool = False
    covers: str = ""
    deserving: Figure = MISSING
    deserved: str = ""
    precision: Contrast | None = None
    strata: str = ""
    scope: str = ""
    settled: bool = False


def is_mean(row: Any) -> bool:
    """Whether it is reported as an average. F1 and a user's own metric are no share of people."""
    return row.metric not in DECISION_METRICS or row.metric == "f1"


def gap_findings(context: Context) -> list[Finding]:
    failures = list(context.failures.itertuples(index=False))
    reported_under = {(row.attribute, row.group): row.reported_under for row in failures}
    by_cause: dict[str, list[Any]] = {}
    for row in failures:
        own_parts, other_parts = (
            context.parts.get((row.attribute, name), []) for name in (row.group, row.reference)
        )
        related = [
            reported_under.get(own, own[0])
            for own, other in zip(own_parts, other_parts, strict=False)
            if own != other and (own in reported_under or _leans(context, row, own, other))
        ]
        cause = next((name for name in by_cause if name in related and not row.leads), row.reported_under)
        by_cause.setdefault(cause, []).append(row)
    return [_finding(context, rows, set(by_cause)) for rows in by_cause.values()]


def _leans(context: Context, row: Any, own: tuple[str, str], other: tuple[str, str]) -> bool:
    """Whether one attribute alone shows at least half of a cell's gap, in the same direction."""
    rates = [context.rate(*part, row.metric, row.truth) for part in (own, other)]
    return (
        all(rates)
        and row.group_value != row.reference_value
        and (rates[0].value - rates[1].value) / (row.group_value - row.reference_value) >= 0.5
    )


def _finding(context: Context, rows: list[Any], with_findings: set[str]) -> Finding:
    lead, words = rows[0], context.words
    singles = dict.fromkeys(row.attribute for row in rows if row.single)
    covers = [name for name in singles if name not in with_findings]
    own = [row for row in rows if (row.attribute, row.group) == (lead.attribute, lead.group)]
    covered = _one_for_each_group(rows)
    counted = [one for row in covered if (one := _on_the_measure_of(lead, row, context))]
    alike = [row for row in covered[1:] if _counted(context, row) == _counted(context, lead)]
    of_reference = [
        row
        for row in rows
        if (row.attribute, row.group) == (lead.attribute, lead.reference)
        and (lead.metric, row.metric) != ("mean", "mean_error")
    ]
    is_overall_mean = lead.metric == "mean" and not context.where
    further = context.audit.further_comparisons
    facts = replace(
        gap_facts(context, own),
        people=_affected(context, counted),
        alike=[_group(context, row) for row in alike],
        references=list(dict.fromkeys(words.pair(row)[1] for row in counted)),
        others=[words.pair(row)[0] for row in counted[1:]],
        elsewhere=[_group(context, row) for row in [*covered[1:], *of_reference[:1]] if row not in alike],
        raw=is_overall_mean and bool(rows_of(further, attribute=lead.attribute, decides=True)),
        covers=listed(map(words.attribute, covers)),
        **_alternatives(context, lead),
    )
    table = "outcome_gaps" if lead.truth == "outcome" else "gaps"
    tables = [
        table,
        *("impact" if row.kind == "impact" else "harm_ratios" for row in own if row.kind in RATIOS),
    ]
    return context.finding(
        lead,
        facts,
        kind="gap",
        severity="critical" if any(row.critical for row in rows) else "high",
        metric=lead.metric,
        truth=lead.truth,
        evidence=evidence(
            GAPS_NOTEBOOK,
            "impact" if lead.kind in RATIOS else "gaps",
            *dict.fromkeys(tables),
            "comparisons",
            "rates",
        ),
        row=compared_row(context, lead),
        echoes=list(dict.fromkeys(map(context.related, rows[1:]))),
        covers=covers,
        former_ids=[id_of("gap", name) for name in covers],
    )


def _on_the_measure_of(lead: Any, row: Any, context: Context) -> Any:
    """The row's group compared as the first is, if it is behind. Different measures cannot be added up."""
    if (row.metric, row.truth) == (lead.metric, lead.truth):
        return row
    found = context.gap(row.attribute, row.group, lead.reference, lead.metric, lead.truth)
    return found if found and found.group == row.group else None


def _counted(context: Context, row: Any) -> tuple[str, str]:
    """What a comparison counts, and by which truth. A rate that is reported as a harm counts as that harm."""
    truth = "" if METRICS[row.metric].basic else row.truth
    if row.metric in context.params.measured.opportunity:
        return "wronged", truth
    return "unfavourable" if _is_turned(context, row) and not is_mean(row) else row.metric, truth


def _is_turned(context: Context, row: Any) -> bool:
    """Whether a rate of favourable decisions is reported as that of the unfavourable ones."""
    if row.metric in context.params.measured.opportunity:
        return row.metric in ("tpr", "tnr")
    return row.kind == "harm" and bool(context.params.measured.favourable)


def _among(context: Context, row: Any) -> str:
    is_part = METRICS[row.metric].among and not is_mean(row)
    return context.words.among(row.metric, row.truth) if is_part else ""


def _group(context: Context, row: Any) -> Group:
    ratio = _ratio(context, row) if row.kind in RATIOS else None
    return Group(*context.words.pair(row), _among(context, row), compared(context, row), ratio)


def _one_for_each_group(rows: list[Any]) -> list[Any]:
    """Of the first row's attribute, on its metric where possible. A pool stands for its groups."""
    lead = rows[0]
    rows = [row for row in rows if row.attribute == lead.attribute and row.group != lead.reference]
    if any(row.role == "pooled" for row in rows):
        pool_leads = lead.role == "pooled" or lead.status != "insufficient"
        rows = [row for row in rows if row.status != "insufficient" or (row.role == "pooled") == pool_leads]
    by_group: dict[str, Any] = {}
    for row in sorted(rows, key=lambda row: (row.metric, row.truth) != (lead.metric, lead.truth)):
        if is_mean(row) == is_mean(lead) and (row.metric == lead.metric or not is_mean(lead)):
            by_group.setdefault(row.group, row)
    return list(by_group.values())


def gap_facts(context: Context, rows: list[Any]) -> GapFacts:
    """`rows` are one group's comparisons, from `worse_first`. The first is the one reported."""
    row, words, params = rows[0], context.words, context.params
    name = METRIC_NAMES[row.metric] if row.metric == "f1" or not is_mean(row) else words.event(row.metric)
    gap = Figure(
        f"gap in {name}",
        row.gap,
        "points" if row.scale == "share" else "amount",
        row.gap_low,
        row.gap_high,
        currency=params.nouns.unit or "" if words.amount in name else "",
    )
    limit = "" if row.kind in RATIOS else limit_text(row)
    if row.scale == "size":
        gap = Figure(f"{name}, as a ratio", row.value, "ratio", row.low, row.high, (row.limit, 1 / row.limit))
        limit = f"{1 / row.limit if row.value < 1 else row.limit:.3g}"
    in_deviations = row.scale == "amount" and row.limit_unit not in ("%", "units")
    size = abs(row.value) if in_deviations and math.isfinite(row.value) else math.nan
    ratios = sorted((one for one in rows if one.kind in RATIOS), key=lambda one: not _is_critical(one))
    unit: Unit = "share" if row.scale == "share" else "amount"
    weighted, error = None, context.rate(row.attribute, row.group, "mean_error")
    if not math.isnan(row.group_weighted) and not METRICS[row.metric].root:
        weighted = context.contrast(row, f"weighted {name}", row.group_weighted, row.reference_weighted, unit)
    small = (
        rows_of(
            context.audit.all_rates,
            attribute=row.attribute,
            metric=row.metric,
            truth=row.truth,
            insufficient=True,
        )
        if row.role == "pooled" and not scope_of(row)
        else []
    )
    rates = compared(context, row)
    wronged = (
        row.metric in params.measured.opportunity and rates.own.unit == "share" and rates.other.value > 0
    )
    times = rates.own.value / rates.other.value if wronged and row.kind != "rare" else math.nan
    return GapFacts(
        measure="wronged" if row.metric in params.measured.opportunity else row.metric,
        name=name,
        truth=row.truth,
        among=_among(context, row),
        rates=rates,
        times=Figure("ratio of the two shares", times, text=f"{times:.1f} times"),
        gap=gap,
        limit=Figure("limit", row.limit, text=limit) if limit else MISSING,
        standardised=Figure("the gap in standard deviations", size, "ratio", beside=(row.limit,)),
        p=p_value(row.p_adjusted),
        beyond_limit=bool(row.past_limit),
        small=row.status == "insufficient",
        people=_affected(context, [row]),
        ratios=[
            _ratio(context, one)
            for one in {one.kind: one for one in reversed(ratios)}.values()
            if not math.isnan(one.value)
        ][::-1],
        errors=context.rates(row, "average error", "mean_error") if row.metric == "mean" else None,
        misses=bool(error and error.low * error.high > 0),
        weighted=weighted,
        pool=listed(
            words.label(row.attribute, one.group) for one in small if one.denominator and not one.unspecified
        ),
    )


def compared(context: Context, row: Any) -> Contrast:
    """A comparison's two sides. A wrongful decision is reported as the harm, and a small group in counts."""
    words, params = context.words, context.params
    values = row.group_value, row.reference_value
    if is_mean(row):
        what = METRIC_NAMES["f1"] if row.metric == "f1" else words.event(row.metric)
        what = f"average of {what}" if row.metric in params.own_metrics else what
        return context.contrast(row, what, *values, "share" if row.scale == "share" else "amount")
    event = words.event(row.metric, row.truth).removeprefix("were ")
    event = event if event != words.event(row.metric, row.truth) else f"who {event}"
    hits, totals = (
        (row.group_numerator, row.reference_numerator),
        (row.group_denominator, row.reference_denominator),
    )
    if _is_turned(context, row):
        event, values = words.unfavourable, (1 - values[0], 1 - values[1])
        hits = totals[0] - hits[0], totals[1] - hits[1]
    if row.status != "insufficient":
        return context.contrast(row, f"share {event}", *values)
    counts = context.contrast(row, f"number {event}", *hits, "count")
    return replace(counts, own=replace(counts.own, of=totals[0]), other=replace(counts.other, of=totals[1]))


def _is_critical(row: Any) -> bool:
    return bool(row.status == "critical" or row.past_critical)


def _ratio(context: Context, row: Any) -> Ratio:
    words, name, (who, other) = context.words, measure(row.kind, row.metric), context.words.pair(row)
    harm = words.unfavourable if row.metric == "selection_rate" else words.wronged
    harm = f"on the wrong side of {words.event(row.metric)}" if is_mean(row) else harm
    limit = context.params.limits.impact_critical if _is_critical(row) else row.limit
    # A small group has no point estimate, only the interval.
    value = math.nan if row.status == "insufficient" or math.isinf(row.value) else row.value
    return Ratio(
        name,
        words.favourable if row.kind == "impact" else harm,
        other,
        Figure(f"{name}: {who} over {other}", value, "ratio", row.low, row.high, (row.limit, limit)),
        Figure(f"limit of the {name}", limit, text=f"{limit:.2f}"),
        _is_critical(row),
        row.metric == "selection_rate",
        bool(row.past_limit),
    )


def _affected(context: Context, rows: list[Any]) -> Affected | None:
    """The rows' gaps over their groups, added up. A gap that does not add up counts the groups themselves."""
    lead, total = rows[0], context.audit.rows
    rows = [row for row in rows if not math.isnan(row.gap)]
    if lead.metric in ("rmse", "exposure", "f1", "median"):
        return context.affected(sum(context.share_of(row.attribute, row.group) for row in rows), (1, 1, 1))
    sizes = [
        # The controls were held equal on a sample, which stands for the whole group.
        context.share_of(row.attribute, row.group) * row.overlap * total
        if getattr(row, "basis", "") == "controls" and not (row.raw_scope or where_of(row)[0])
        else row.group_represented
        for row in rows
    ]
    ends = [
        sum(size * getattr(row, end) for size, row in zip(sizes, rows, strict=True)) / (sum(sizes) or 1)
        for end in ("gap", "gap_low", "gap_high")
    ]
    truth = lead.truth if rows and METRICS[lead.metric].among and sizes[0] > lead.group_denominator else None
    amount = lead.scale != "share"
    return context.affected(sum(sizes) / total, ends, truth=truth, amount=amount) if rows else None


def compared_row(context: Context, row: Any) -> list[str]:
    """The cells that pick out a comparison in a table from `in_words`."""
    own, other = (context.words.label(row.attribute, name) for name in (row.group, row.reference))
    return [own, context.words.attribute(row.attribute), other, measure(row.kind, row.metric, row.truth)]


def _alternatives(context: Context, row: Any) -> dict[str, Any]:
    """The facts that test other readings of the gap: who deserves the decision, precision, and the strata."""
    pair, params, words = (row.attribute, row.group, row.reference), context.params, context.words
    facts: dict[str, Any] = {"strata": strata_sentence(context.labelled, row.attribute, *words.pair(row))}
    truths = ("outcome", "label") if rows_of(context.diagnosis.patterns, truth="outcome") else ("label",)
    deserving = next(
        filter(None, (context.gap(*pair, params.measured.opportunity[0], one) for one in truths)), None
    )
    if deserving and row.metric not in params.measured.opportunity:
        deserved = words.deserved(deserving.truth)
        gap = Figure(
            f"gap among those who {deserved}", deserving.gap, "points", deserving.gap_low, deserving.gap_high
        )
        facts |= {"deserved": deserved, "deserving": gap if deserving.group == row.group else -gap}
    precision = context.gap(*pair, "ppv", row.truth)
    if precision and row.metric != "ppv" and precision.gap <= params.target("ppv") / 2:
        facts["precision"] = context.rates(row, "precision", "ppv", row.truth)
    return facts
