"""From rates and gaps to a report, with what de-identification adds to them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from fractions import Fraction

import numpy as np
import pandas as pd

from audit_lib.data.counts import UNSPECIFIED
from audit_lib.findings.gate import judge
from audit_lib.findings.record import finalised, id_of
from audit_lib.findings.templating import phrase
from audit_lib.measure.intervals import ALPHA, alpha_each, normal_quantile, wilson
from audit_lib.measure.rates import find_data_gaps, rates_of, references_in
from audit_lib.measure.rules import exact, exact_rates
from audit_lib.measure.sums import Columns, stacked
from audit_lib.measure.verdicts import DO_NOT_DEPLOY, attribute_verdicts, compare, with_references
from audit_lib.measure.views import RATE_FIGURES
from audit_lib.params.schema import Params
from audit_lib.privacy.protect import hide_small_counts
from audit_lib.spans.coverage import MASKED, Coverage
from audit_lib.spans.diagnosis import concentrated_leaks, factors, outcome_counts
from audit_lib.spans.findings import find
from audit_lib.spans.rates import (
    LEAKAGE,
    RECALL,
    exact_leakage,
    failures,
    overall_sums,
    sums_by,
    testable,
    with_owners,
)
from audit_lib.spans.report import GAP_COLUMNS, FairnessReport
from audit_lib.text import fold

# By attribute and group, as exact fractions.
Leakage = dict[str, dict[str, Fraction]]
# Where this much leaks, there is little room for groups to differ.
_NEARLY_ALL = 0.9


def assemble(
    coverage: Coverage,
    rates: pd.DataFrame,
    comparisons: pd.DataFrame,
    params: Params,
    doubts: Sequence[str] = (),
) -> FairnessReport:
    """The report as it may be shared, with the gate's outcome and the verdicts. `doubts` stop a pass."""
    whole = _measured(coverage, rates, comparisons, params, doubts)
    report = hide_small_counts(whole, params)
    if whole.missing_predictions:
        report = replace(report, missing_note=phrase("span_gate.unanswered", len(report.missing_predictions)))
    today = datetime.now(UTC).date()
    findings = finalised(find(report, pd.DataFrame(), params), params, today)
    gate = judge(report, params, params.gate_on, findings, today)
    verdicts = _verdicts(report, trusted=gate.passed and not (gate.waived or report.missing_note))
    return replace(
        report, verdicts=verdicts, gate_reasons=gate.reasons, waived=gate.waived, gate_notes=gate.notes
    )


def _measured(
    coverage: Coverage, rates: pd.DataFrame, comparisons: pd.DataFrame, params: Params, doubts: Sequence[str]
) -> FairnessReport:
    """All that needs the full figures."""
    attributes, pairs = list(map(str, coverage.groups)), ["+".join(pair) for pair in coverage.pairs]
    outcomes, rates = outcome_counts(coverage, [*attributes, *pairs]), rates.assign(label=rates["segment"])
    judged = comparisons if doubts else _with_small_groups(comparisons, rates, params)
    judged = _with_sides(judged, rates, outcomes, params)
    groups = rates[rates["attribute"].isin(attributes) & (rates["metric"] == LEAKAGE)]
    leaked = {attribute: exact_leakage(groups, attribute) for attribute in attributes}
    over_ceiling, first = _over_ceiling(groups, leaked, params.max_leakage), leaked[attributes[0]]
    detected = coverage.spans["detected"] | (coverage.spans["outcome"] == MASKED)
    totals = _rated(overall_sums(coverage), ["metric"], params)
    leaks_all = (totals["value"][totals["metric"] == LEAKAGE] >= _NEARLY_ALL).any()
    is_idle = leaks_all or (len(detected) and not detected.any())
    by_kind = stacked([sums_by(coverage, {str(name): kinds}) for name, kinds in factors(coverage).items()])
    by_kind |= {"factor": by_kind["attribute"], "category": by_kind["group"]}
    leading = ["attribute", "group", "metric", *RATE_FIGURES, "first_attribute", "first_group", "label"]
    return FairnessReport(
        suite=coverage.suite,
        model=coverage.model,
        documents=len(coverage.documents),
        attributes=attributes,
        worst_group=max(first, key=first.__getitem__, default=None),
        over_ceiling=over_ceiling,
        references=references_in(with_references(rates, params)),
        missing_predictions=coverage.documents["id"][~coverage.documents["predicted"]].tolist(),
        notes=coverage.notes,
        rates=_led_by(rates, leading),
        totals=totals,
        comparisons=judged,
        data_gaps=_data_gaps(groups, attributes[0], params),
        outcomes=outcomes[outcomes["attribute"].isin(attributes)],
        factor_rates=_rated(by_kind, ["factor", "category", "metric"], params),
        leaks=coverage.leaks,
        doubts=doubts,
        cautions=list(concentrated_leaks(coverage, groups, failures(judged))),
        unit="independent case" if len(coverage.spans.filter(like="cluster_").columns) else "document",
        untested=phrase("span_gate.nothing_detected", detected.any()) if is_idle else "",
        objections=[*_objections(leaked, over_ceiling, params), *(("", doubt) for doubt in doubts)],
    )


def _objections(
    leaked: Leakage, over_ceiling: list[tuple[str, str, bool]], params: Params
) -> Iterator[tuple[str, str]]:
    """These go by the figures as measured, however small the group, because one leaked name is a harm."""
    for attribute, own in leaked.items():
        if len(own.keys() - {UNSPECIFIED}) < 2:
            yield "", phrase("span_gate.too_few_groups", attribute)
        if own and max(own.values()) - min(own.values()) > exact(params.max_disparity):
            highest = max(own, key=own.__getitem__)
            yield (
                id_of("gap", attribute),
                phrase("span_gate.over_disparity", attribute, highest, params.max_disparity),
            )
        if over := [group for name, group, _ in over_ceiling if name == attribute]:
            yield "ceiling", phrase("span_gate.over_ceiling", attribute, over, params.max_leakage)


def _verdicts(report: FairnessReport, *, trusted: bool) -> dict[str, str]:
    """A pair of attributes can fail the audit, but need not pass."""
    comparisons = report.comparisons.assign(attribute=report.comparisons["first_attribute"])
    every = attribute_verdicts(comparisons, report.attributes, trusted=trusted)
    verdicts = {name: one for name, one in every.items() if name in report.attributes or one == DO_NOT_DEPLOY}
    return verdicts | {name: DO_NOT_DEPLOY for name, _, significant in report.over_ceiling if significant}


def _with_small_groups(comparisons: pd.DataFrame, rates: pd.DataFrame, params: Params) -> pd.DataFrame:
    """With the failures of groups under `min_count`, which can fail the audit and cannot pass.

    As for decisions, the whole interval must exceed the limit. Where larger groups are judged too, these
    tests are held to a fifth of the error.
    """
    tested = testable(rates)
    if tested["insufficient"].equals(rates["insufficient"]):
        return comparisons
    small = rates[rates["insufficient"]].set_index(["attribute", "group", "metric"]).index
    table, keys = compare(tested, params), ["kind", "attribute", "group", "reference", "metric"]
    own, other = (table.set_index(["attribute", side, "metric"]).index for side in ("group", "reference"))
    level = ALPHA / 5 if comparisons["status"].isin(["pass", "fail"]).any() else ALPHA
    proven = (table["standing"] == "breach") & table["past_limit"] & (table["p_adjusted"] <= level)
    found = table[proven & (own.isin(small) | other.isin(small))]
    if found.empty:
        return comparisons
    return pd.concat([comparisons, found]).drop_duplicates(keys, keep="last")


def _with_sides(
    comparisons: pd.DataFrame, rates: pd.DataFrame, outcomes: pd.DataFrame, params: Params
) -> pd.DataFrame:
    """The judged comparisons, with the two groups named apart from their label, and three more columns.

    `critical` is a ratio of recalls under the critical limit. `only_spaces` is a gap in leakage where nothing
    but white space shows in the worse group, which is no failure. `rank` puts wide gaps in leakage by one
    attribute first, and survives the hiding of figures.
    """
    table = comparisons[comparisons["metric"].isin(params.judged)].reset_index(drop=True)
    cells = {(rate.attribute, rate.group, rate.metric): rate for rate in with_owners(rates).itertuples()}
    clean = {(row.attribute, row.group) for row in outcomes.itertuples() if not row.cut_short + row.missed}
    edge, added = exact(params.limits.impact_critical), []
    for row in table.itertuples():
        own, other = (cells[row.attribute, name, row.metric] for name in (row.group, row.reference))
        worse, better = (own, other) if row.worse or not row.difference else (other, own)
        least, most = sorted(exact_rates(own.numerator, own.denominator, other.numerator, other.denominator))
        if own.insufficient or other.insufficient:
            least, most = worse.high, better.low
        critical = row.metric == RECALL and row.status != "insufficient" and least < edge * most
        spaces = row.metric == LEAKAGE and (own.first_attribute, worse.first_group) in clean
        who = (own.first_attribute, row.segment, worse.first_group, better.first_group)
        added.append((*who, critical, spaces))
    names = ["first_attribute", "label", "worse_group", "better_group", "critical", "only_spaces"]
    table = table.join(pd.DataFrame(added, columns=names).astype(dict.fromkeys(names[-2:], bool)))
    keys = (-table["difference"].abs(), table["metric"] != LEAKAGE, ~table["single"].astype(bool))
    table["rank"] = np.argsort(np.lexsort(keys)) + 1
    table.loc[table["only_spaces"] & (table["standing"] == "breach"), "standing"] = "unconfirmed"
    return _led_by(table, ["kind", *GAP_COLUMNS, *names, "rank"])


def _led_by(table: pd.DataFrame, first: list[str]) -> pd.DataFrame:
    return table[[*first, *table.columns.drop(first)]]


def _rated(sums: Columns, keys: list[str], params: Params) -> pd.DataFrame:
    return _led_by(rates_of(pd.DataFrame(sums), params.min_count), [*keys, *RATE_FIGURES])


def _over_ceiling(
    groups: pd.DataFrame, leaked: Leakage, ceiling: float | None
) -> list[tuple[str, str, bool]]:
    """(attribute, group, whether that is significant) of each group over `max_leakage`, the surest first."""
    if ceiling is None or groups.empty:
        return []
    size = groups["effective"]
    least, _ = wilson(groups["value"] * size, size, normal_quantile(1 - alpha_each(len(groups))))
    groups = groups.assign(certain=(least > ceiling) & ~testable(groups)["insufficient"])
    return [
        (row.attribute, row.group, bool(row.certain))
        for row in groups.sort_values(["certain", "value"], ascending=False).itertuples()
        if leaked[row.attribute][row.group] > exact(ceiling)
    ]


def _data_gaps(groups: pd.DataFrame, attribute: str, params: Params) -> pd.DataFrame:
    """Expected groups that are absent, then named groups under `min_count`. The unit is the cluster."""
    present = set(map(fold, groups["group"]))
    absent = {fold(name): name for name in params.expected_groups if fold(name) not in present}
    small = find_data_gaps(groups[~groups["unspecified"]], params.min_count)
    rows = [(attribute, name, LEAKAGE, 0, params.min_count) for name in absent.values()]
    return pd.DataFrame([*rows, *small.itertuples(index=False)], columns=small.columns)
