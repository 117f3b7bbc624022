"""All the tables of one audit of decisions, and the steps that make them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from html import escape
from typing import Any, Self

import pandas as pd

from audit_lib.columns import fixed
from audit_lib.data.counts import Counts
from audit_lib.measure.adjusted import Adjuster, adjusted_table
from audit_lib.measure.changes import change_table
from audit_lib.measure.decisions import decision_sums
from audit_lib.measure.further import (
    further_comparisons,
    further_obstacles,
    unadjusted_estimates,
    with_explained_changes,
)
from audit_lib.measure.left_out import lost_groups, missing_messages
from audit_lib.measure.matched_pairs import (
    pair_notes,
    pair_obstacles,
    pair_warnings,
    pairs_table,
    with_names_as_chance,
)
from audit_lib.measure.rates import find_data_gaps, group_rates, records_to_pass, references_in
from audit_lib.measure.scope import (
    estimate_notes,
    favourable_decision,
    opposed_truths,
    refuse_unmeasurable,
    tail_warnings,
    unjudged_warnings,
    why_untested,
    with_one_decision,
)
from audit_lib.measure.stratified import is_uneven, stratified_tables
from audit_lib.measure.sums import WHERE, filled, undivided
from audit_lib.measure.thresholds import threshold_table
from audit_lib.measure.verdicts import DO_NOT_DEPLOY, compare, obstacles, with_references, worst
from audit_lib.measure.views import (
    class_table,
    confusion_view,
    gap_table,
    parity_table,
    rate_view,
    ratio_table,
    records,
    segment_table,
)
from audit_lib.params.decisions import CheckParams
from audit_lib.text import lines, sentences

TABLES = (
    *("rates", "gaps", "impact", "parity", "data_gaps", "confusion", "comparisons", "exclusions"),
    *("harm_ratios", "outcome_confusion", "outcome_rates", "outcome_gaps", "stratified", "stratified_others"),
    *("thresholds", "segments", "classes", "changes", "twins", "further_comparisons", "adjusted"),
)
FACTS = ("rows", "strata", "references", "threshold", "notes", "warnings", "favourable", "untested")


@dataclass(frozen=True, repr=False)
class Audit:
    """Rates and gaps as DataFrames. `rows` is how many were audited. An undefined value is NaN.

    `all_rates` and `comparisons` are the long tables, of which most others are views. The `outcome_` tables
    are empty without a trusted outcome, the `stratified` ones without `strata`, `segments` without `by`,
    `stages` or `time`, `changes` without `time`, `twins` without `twins` or `swap`, and `classes` without a
    label of tiers or classes. `further_comparisons` are those of `measure.further`, and `adjusted` has the
    gaps at equal `controls`. `favourable` says which decision was taken as good for the person, and
    `untested` why nothing could be tested, if so.
    """

    rows: int
    all_rates: pd.DataFrame
    comparisons: pd.DataFrame
    parity: pd.DataFrame
    data_gaps: pd.DataFrame
    exclusions: pd.DataFrame
    stratified: pd.DataFrame = field(default_factory=pd.DataFrame)
    stratified_others: pd.DataFrame = field(default_factory=pd.DataFrame)
    classes: pd.DataFrame = field(default_factory=pd.DataFrame)
    changes: pd.DataFrame = field(default_factory=pd.DataFrame)
    twins: pd.DataFrame = field(default_factory=pd.DataFrame)
    further_comparisons: pd.DataFrame = field(default_factory=pd.DataFrame)
    adjusted: pd.DataFrame = field(default_factory=pd.DataFrame)
    strata: tuple[str, ...] = ()
    references: dict[str, str] = field(default_factory=dict)
    threshold: float | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    favourable: str = ""
    untested: str = ""
    # Makes `thresholds` from `all_rates`, when it is first asked for.
    sweep: Callable[..., pd.DataFrame] | None = None

    @cached_property
    def thresholds(self) -> pd.DataFrame:
        return fixed("thresholds", self.sweep(self.all_rates)) if self.sweep else pd.DataFrame()

    @cached_property
    def rates(self) -> pd.DataFrame:
        return rate_view(self.all_rates, "label")

    @cached_property
    def confusion(self) -> pd.DataFrame:
        return confusion_view(self.all_rates, "label")

    @cached_property
    def gaps(self) -> pd.DataFrame:
        return gap_table(self.comparisons, "label")

    @cached_property
    def impact(self) -> pd.DataFrame:
        return ratio_table(self.comparisons, "impact")

    @cached_property
    def harm_ratios(self) -> pd.DataFrame:
        ratios = ratio_table(self.comparisons, "harm", "rare")
        return ratios if len(ratios) else pd.DataFrame()

    @cached_property
    def outcome_rates(self) -> pd.DataFrame:
        return rate_view(self.all_rates, "outcome")

    @cached_property
    def outcome_confusion(self) -> pd.DataFrame:
        return confusion_view(self.all_rates, "outcome")

    @cached_property
    def outcome_gaps(self) -> pd.DataFrame:
        return gap_table(self.comparisons, "outcome") if len(self.outcome_rates) else pd.DataFrame()

    @cached_property
    def segments(self) -> pd.DataFrame:
        return segment_table(self.deciding_comparisons, self.all_rates)

    @cached_property
    def deciding_comparisons(self) -> pd.DataFrame:
        """The comparisons, with a segment's adjusted gaps in place of its raw ones where those decide."""
        further, raw, keys = self.further_comparisons, self.comparisons, ["segment", "attribute"]
        if further.empty or (adjusted := further[further["decides"] & further["segment"].notna()]).empty:
            return raw
        replaced = pd.MultiIndex.from_frame(raw[keys]).isin(pd.MultiIndex.from_frame(adjusted[keys]))
        replaced &= raw["metric"].isin([*adjusted["metric"], "median"])
        return pd.concat([raw[~replaced], adjusted], ignore_index=True)

    @cached_property
    def levels(self) -> list[str]:
        """The tiers above the lowest, or the classes."""
        return self.all_rates["level"].dropna().unique().tolist()

    @cached_property
    def all_comparisons(self) -> pd.DataFrame:
        """The comparisons of the totals, and then the further ones."""
        if self.further_comparisons.empty:
            return self.comparisons
        return pd.concat([self.comparisons, self.further_comparisons], ignore_index=True)

    def within(self, segment: str | None = None, level: str | None = None) -> Self:
        """One segment and level, or with neither the rest, as an audit that has no segments or levels.

        Its rates and comparisons are its own. The verdicts are still those of the whole audit.
        """
        if not (filled(self.all_rates, *WHERE) or segment or level):
            return self
        tables = {}
        for name in ("all_rates", "comparisons", "data_gaps"):
            table = self[name]
            for key, wanted in zip(WHERE, (segment, level), strict=True):
                column = table[key] if key in table else pd.Series(None, table.index, object)
                table = table[column.isna() if wanted is None else column == wanted]
            tables[name] = table.assign(**{key: None for key in WHERE if key in table}).reset_index(drop=True)
        unstratified = dict.fromkeys(("stratified", "stratified_others") if segment else (), pd.DataFrame())
        return replace(self, **tables, **unstratified, sweep=None if segment else self.sweep)

    @property
    def verdicts(self) -> dict[str, str]:
        return dict(zip(self.parity["attribute"], self.parity["verdict"], strict=True))

    @property
    def verdict(self) -> str:
        """From the gaps alone: the worst of the single attributes'. A pair can fail the audit, and need not
        pass.
        """
        single = set(self.all_rates["attribute"][self.all_rates["second_attribute"].isna()])
        return worst(said for name, said in self.verdicts.items() if name in single or said == DO_NOT_DEPLOY)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def to_dict(self) -> dict[str, Any]:
        """JSON types only, with None for an undefined value."""
        facts = {name: list(self[name]) if isinstance(self[name], tuple) else self[name] for name in FACTS}
        tables = {name: records(self[name]) for name in TABLES if name != "comparisons"}
        return facts | tables | {"verdict": self.verdict}

    def __repr__(self) -> str:
        overview = self.parity.iloc[:, :4].to_string(index=False)
        return lines(f"Audit of {self.rows:,} rows: {self.verdict}", self.untested, overview, self.favourable)

    def _repr_html_(self) -> str:
        overview = self.parity.iloc[:, :4].to_html(index=False, na_rep="", float_format="{:.3f}".format)
        warnings = "".join(f"<p>Warning: {escape(warning)}</p>" for warning in self.warnings)
        said = escape(sentences(f"{self.verdict}.", self.untested, self.favourable))
        return f"<p>Audit of {self.rows:,} rows: {said}</p>{overview}{warnings}"


def measure(counts: Counts, params: CheckParams, controls: Adjuster | None = None) -> Audit:
    """Every rate, gap and ratio of the counts, judged against the params' targets."""
    refuse_unmeasurable(counts, params)
    rates = group_rates(decision_sums(counts, params), params)
    return assemble(counts, rates, compare(rates, params), params, controls=controls)


def assemble(
    counts: Counts,
    rates: pd.DataFrame,
    comparisons: pd.DataFrame,
    params: CheckParams,
    doubts: Sequence[str] = (),
    controls: Adjuster | None = None,
) -> Audit:
    """The verdicts, and what else follows from the rates and gaps. `doubts` are warnings that stop a pass."""
    doubts = [*doubts, *counts.doubts, *lost_groups(counts, params), *opposed_truths(rates, params)]
    doubts += unadjusted_estimates(counts, params)
    references = references_in(with_references(rates, params))
    matched = pairs_table(counts, references, params)
    if params.swapped and len(matched):
        comparisons = with_names_as_chance(comparisons, rates, matched)
    followed = dict(rates[["truth", "follows"]].drop_duplicates().to_numpy())
    uniform = with_one_decision(counts)
    untested = why_untested(counts, comparisons, uniform, params)
    comparisons, further = further_comparisons(counts, rates, comparisons, params, controls)
    held = obstacles(comparisons, rates["attribute"].unique().tolist())
    judged = undivided(
        rates[(rates["truth"] == "label") & rates["metric"].isin([*params.metrics, "selection_rate"])]
    )
    within = (pd.DataFrame(), pd.DataFrame())
    if "stratum" in counts.facts:
        within = stratified_tables(counts, judged, undivided(comparisons), params)
    uneven = {row.attribute for table in within for row in table.itertuples() if is_uneven(row, counts)}
    changes = with_explained_changes(change_table(counts, comparisons, params), further)
    held |= {row.attribute: "breach" for row in changes.itertuples() if row.breach}
    for attribute, reason in further_obstacles(further, counts).items():
        held[attribute] = reason if reason == "breach" else held.get(attribute) or reason
    for attribute, obstacle in held.items():
        if (attribute in uniform and obstacle != "breach") or (obstacle is None and untested):
            held[attribute] = "one_decision"
        elif obstacle is None and (doubts or any(followed.values())):
            held[attribute] = "doubts"
        elif obstacle is None and attribute in uneven and params.judges_screen:
            held[attribute] = "strata"
    for attribute, obstacle in pair_obstacles(matched).items():
        held[attribute] = obstacle if obstacle == "breach" else held[attribute] or obstacle
    untested = "" if "breach" in held.values() else untested
    notes, warnings = missing_messages(counts, followed, params)
    small = find_data_gaps(judged, params.min_count)
    return Audit(
        rows=counts.total,
        all_rates=rates,
        comparisons=comparisons,
        parity=parity_table(comparisons, held, params),
        data_gaps=fixed("data_gaps", small.assign(records_to_settle=records_to_pass(judged, params))),
        exclusions=counts.exclusions,
        stratified=within[0],
        stratified_others=within[1],
        classes=class_table(counts),
        changes=changes,
        twins=matched,
        further_comparisons=further,
        adjusted=adjusted_table(further),
        strata=tuple(params.strata),
        references=references,
        threshold=counts.threshold,
        sweep=partial(threshold_table, counts, params),
        notes=(
            *counts.notes,
            *notes,
            *estimate_notes(counts, params),
            *pair_notes(matched, params),
        ),
        warnings=(
            *counts.warnings,
            *warnings,
            *doubts,
            *(controls.warnings if controls else ()),
            *unjudged_warnings(comparisons, params),
            *tail_warnings(judged),
            *pair_warnings(matched),
        ),
        favourable=favourable_decision(params, counts.threshold),
        untested=untested,
    )
