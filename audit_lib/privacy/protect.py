"""The one pass that hides small counts, by what each table declares in `audit_lib.tables`.

By default it hides the results of very small groups, and rounds those beside them. `hide_counts_under`
protects every small count instead. Either way the rates are marked once, and every other table follows them.
"""

from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from audit_lib.data.counts import NOT_RECORDED, Counts
from audit_lib.errors import InputError
from audit_lib.measure.adjusted import adjusted_table
from audit_lib.measure.audit import Audit
from audit_lib.measure.sums import undivided
from audit_lib.measure.thresholds import spread_thresholds
from audit_lib.measure.views import parity_table
from audit_lib.params.decisions import FEWEST_SHARED, CheckParams
from audit_lib.privacy.disclosure import choose_hidden, hide_cells
from audit_lib.privacy.marks import (
    GROUP_METRICS,
    SIZES,
    declared,
    hidden_rates,
    is_small,
    marked,
    marks_of,
    rounded_groups,
)
from audit_lib.privacy.rounding import (
    FEWEST_ROUNDED,
    mark_small_groups,
    rounded_comparisons,
    rounded_rates,
    rounded_rows,
)
from audit_lib.tables import TABLES, Privacy, named
from audit_lib.text import fold, last_word

# Numbers that say nothing of any count.
_HARMLESS = ("limit", "rank")
_SIDES = ("group", "reference", "rival")
_LEAKAGE = "leakage_rate"
# Where counts are hidden, the score is divided only at these quantiles, or two tables could be subtracted.
SCORE_BANDS = 10
Result = TypeVar("Result")


def why_hidden(rates: pd.DataFrame, params: CheckParams) -> str:
    """The note that goes with these marked rates."""
    if limit := params.hide_counts_under:
        return f"Counts under {limit} are hidden, with the figures from which they could be worked out."
    note = f"Results for groups of fewer than {FEWEST_SHARED} people are hidden."
    rounded = (
        f"{note} So that they do not follow by subtraction, the groups beside them have counts rounded to a "
        f"multiple of {FEWEST_SHARED}, and rounded averages. The verdict rests on the exact figures."
    )
    return rounded if marks_of(rates, "rounded").any() else note


def hides_other_thresholds(params: CheckParams) -> bool:
    """A published scoring rate is a threshold on the score, and may be only a person away from any other."""
    return params.hide_counts_under > 1 and "nyc_ll144" in map(fold, getattr(params, "frameworks", ()))


def with_marks(sums: pd.DataFrame, params: CheckParams) -> pd.DataFrame:
    """The sums or rates, with the marks that the params call for."""
    return mark_small_groups(choose_hidden(sums, params.hide_counts_under), params)


def with_marks_of(
    sums: pd.DataFrame, shared: pd.DataFrame, params: CheckParams, *, own_label: bool
) -> pd.DataFrame:
    """The audit's rows counted again, and marked where the `shared` rates are or their `own_label` needs it.

    `size` is the denominator where that may be shown.
    """
    if params.hide_counts_under < 2:
        return rounded_rates(mark_small_groups(sums, params)).assign(size=lambda rows: rows["denominator"])
    hidden = hidden_rates(shared).query("metric in ('selection_rate', 'exposure')")
    sums = marked(sums, hidden.drop(columns=["truth", "metric"]))
    sums = choose_hidden(sums, params.hide_counts_under) if own_label else sums
    return sums.assign(size=sums["denominator"].mask(sums["hidden"]))


def protect(name: str, table: pd.DataFrame, rates: pd.DataFrame, params: CheckParams) -> pd.DataFrame:
    """One of our tables about the groups of the marked `rates`, as it may be shared."""
    privacy = TABLES[name].privacy
    if len(table) and privacy.about == "pay":
        table = _pay_gaps_without_few(table, rates, params)
    elif len(table) and privacy.about == "raises":
        few = is_small(table["people"].to_numpy(int), max(params.fewest_shared, params.hide_counts_under))
        table = table.astype({"people": "Int64"})
        table.loc[few, list(privacy.withheld)] = None
    elif privacy.about == "parts":
        if params.hide_counts_under > 1 and (not privacy.metric or _hides(rates, privacy.metric)):
            table = without_figures(table.assign(hidden=True))
    elif len(table) and params.hide_counts_under > 1:
        table = _without_small_counts(table, privacy, rates, params.hide_counts_under)
    elif len(table) and privacy.about == "groups" and "rounded" in rates:
        table = _without_small_groups(table, rates)
    return named(declared(table.drop(columns="fewest", errors="ignore")), name)


def _hides(rates: pd.DataFrame, metric: str) -> bool:
    return bool((marks_of(rates) & (rates["metric"] == metric)).any())


def without_hidden_ratios(verdicts: pd.DataFrame, repairs: pd.DataFrame) -> pd.DataFrame:
    """The verdicts on repairs, without the ratios that would give away rates which `repairs` hides."""
    hidden = [row.repair for row in repairs[marks_of(repairs)].itertuples() if row.measure == "selection_gap"]
    ratios = verdicts.filter(["ratio", "ratio_change"])
    return verdicts.assign(**ratios.mask(verdicts["repair"].isin(hidden), axis="index"))


def protect_parts(
    table: pd.DataFrame, people: pd.Series, totals: list[str], params: CheckParams
) -> pd.DataFrame:
    """A table that divides the groups in its own way, where rows with the same `totals` add up to a total.

    Under `hide_counts_under` none of it is shared, because it could be subtracted from the audit's tables.
    """
    if params.hide_counts_under:
        return pd.DataFrame()
    if (few := people.between(1, params.fewest_shared - 1)).any():
        beside = few.groupby([table[key] for key in totals], dropna=False).transform("any") & ~few
        table = without_figures(
            rounded_rows(table, people.where(beside).to_numpy(float)).assign(hidden=few), keep_sizes=True
        )
    return declared(table)


def _without_small_counts(
    table: pd.DataFrame, privacy: Privacy, rates: pd.DataFrame, limit: int
) -> pd.DataFrame:
    small = is_small(table.filter([*privacy.counts, "fewest"]).to_numpy(dtype=float), limit).any(axis=1)
    table = table.drop(columns=list(privacy.counts)).assign(
        **dict.fromkeys(privacy.withheld, np.nan), hidden=small
    )
    hidden = hidden_rates(rates)
    if privacy.together:
        table["hidden"] = table["attribute"].isin([*hidden["attribute"], *table["attribute"][small]])
    if privacy.metric:
        hidden = hidden[(hidden["metric"] == privacy.metric) & (hidden["truth"] == "label")]
    table = without_figures(marked(table, undivided(hidden)[["attribute", "group"]], _SIDES))
    if privacy.digits is None:
        return table
    # A p-value is never rounded to 0, which would claim certainty.
    p_values = table.filter(["p_value", "p_adjusted"]).clip(lower=10.0**-privacy.digits)
    return table.assign(**p_values).round(privacy.digits)


def _without_small_groups(table: pd.DataFrame, rates: pd.DataFrame) -> pd.DataFrame:
    small = undivided(rates[marks_of(rates) & (rates["people"] < FEWEST_ROUNDED)])
    sizes = undivided(rounded_groups(rates)).set_index(["attribute", "group"])["people"]
    people = [
        sizes.reindex(pd.MultiIndex.from_frame(table[["attribute", side]])).to_numpy(float)
        for side in ("group", "reference")
        if side in table
    ]
    # Here `people` are those with some result, and not a group's size.
    table = rounded_rows(table.rename(columns={"people": "tally"}), np.fmin.reduce(people))
    return without_figures(marked(table, small[["attribute", "group"]])).rename(columns={"tally": "people"})


def _pay_gaps_without_few(figures: pd.DataFrame, rates: pd.DataFrame, params: CheckParams) -> pd.DataFrame:
    """The figures without those of very few people, and without counts.

    Where the audit's `rates` round or hide a category to protect a small one, its gaps are rounded as far.
    """
    hidden = is_small(figures["fewest"].to_numpy(), max(params.fewest_shared, params.hide_counts_under))
    hidden |= is_small(figures["smallest_count"].to_numpy(), params.hide_counts_under)
    protecting = rates["segment"][rates.filter(["rounded", "hidden"]).any(axis=1)].dropna()
    rounded = figures["segment"].isin(protecting) & (figures["step"] > 0)
    step = 2 ** np.ceil(np.log2(1000 * figures["step"].where(rounded))).clip(lower=0) / 1000
    gap = figures["gap"].mask(rounded, (figures["gap"] / step).round() * step)
    shared = figures.assign(gap=gap, hidden=hidden, gap_step=step)
    shared = shared.drop(columns=["fewest", "smallest_count", "step"])
    shared["reaches_limit"] = shared["reaches_limit"].astype("boolean").mask(hidden)
    shared.loc[hidden, ["women", "men", "gap", "gap_step"]] = np.nan
    return shared


def without_figures(table: pd.DataFrame, *, keep_sizes: bool = False) -> pd.DataFrame:
    """The table with no figure left in the rows that are marked, and with its `rounded` rates rounded.

    Under the default protection, which is the one that rounds, a hidden group keeps its size.
    """
    if not (rows := marks_of(table := rounded_rates(table))).any():
        return table
    kept, table = (*_HARMLESS, *(SIZES if keep_sizes or "rounded" in table else ())), table.copy()
    # Any other metric's denominator is a result: who had a positive label, or a positive decision.
    basic = table["metric"].isin(GROUP_METRICS).to_numpy() if "metric" in table else True
    for name in table.select_dtypes("number").columns.union(["one_selection"], sort=False):
        size = name.replace("denominator", "people") if isinstance(name, str) else name
        if name in table and last_word(name) not in kept:
            is_size = table[name] == table[size] if last_word(size) in kept and size in table else False
            table[name] = table[name].mask(rows & ~(np.asarray(is_size) & basic))
    if "limit_unit" in table:
        # In standard deviations, a limit that was stated in another unit gives away the spread.
        table["limit"] = table["limit"].mask(rows & table["limit_unit"].isin(["%", "units"]))
    if "rounded" in table:
        # Of one or two people, even the side that they are on is their result.
        for name in {"worse", "past_limit", "past_critical"} & set(table):
            table[name] &= ~(rows & (table["standing"] == "insufficient" if "standing" in table else True))
    return table


def shared_comparisons(comparisons: pd.DataFrame, rates: pd.DataFrame, params: CheckParams) -> pd.DataFrame:
    """The comparisons, marked where a rate on either side is hidden, and rounded where one is rounded."""
    if "hidden" not in rates or comparisons.empty:
        return comparisons
    comparisons = marked(comparisons, hidden_rates(rates))
    # A pool's figures are sums over small groups, so they go where one of those does.
    members = hidden_rates(rates[rates["insufficient"]]).assign(group="pooled")
    comparisons["hidden"] |= marks_of(marked(comparisons.drop(columns="hidden"), members, ["role"]))
    if "rounded" not in rates:
        return comparisons
    plain, groups = comparisons.drop(columns="hidden"), rounded_groups(rates)
    sides = {side: marks_of(marked(plain, groups, [side])) for side in ("group", "reference")}
    rounded = marks_of(comparisons, "rounded") | sides["group"] | sides["reference"]
    return rounded_comparisons(comparisons, sides, params).assign(rounded=rounded)


def hide_small_counts(result: Result, params: CheckParams) -> Result:
    """An audit of decisions or of de-identification, as it may be shared."""
    share: Any = _shared_audit if isinstance(result, Audit) else _shared_spans
    return share(result, params)


def _require_enough(size: int, things: str, limit: int) -> None:
    if size < limit:
        raise InputError(
            f"hide_counts_under: there are under {limit} {things} in all, so nothing can be shown."
        )


def _shared_spans(report: Any, params: CheckParams) -> Any:
    """A `FairnessReport`. Its rates are about identifiers, so the default protection leaves them alone."""
    if (limit := params.hide_counts_under) < 2:
        return report
    _require_enough(report.documents, "documents", limit)
    totals = choose_hidden(report.totals, limit)
    marks = marks_of(report.rates) | _hides(totals, _LEAKAGE)
    rates = choose_hidden(report.rates.assign(hidden=marks), limit)
    leakage = rates[rates["metric"] == _LEAKAGE]
    hidden = hidden_rates(leakage)[["attribute", "group"]]
    outcomes = marked(report.outcomes, hidden)
    who = outcomes.merge(leakage.drop(columns="hidden"), how="left")
    counts = outcomes[list(TABLES["outcomes"].privacy.counts)].to_numpy(int)
    # Totals by kind cut across the groups, and with the groups shown could give a hidden cell away.
    kinds = report.factor_rates.assign(hidden=_hides(rates, _LEAKAGE) or _hides(totals, _LEAKAGE))
    tables = {
        "rates": rates,
        "totals": totals,
        "comparisons": marked(report.comparisons, hidden),
        "data_gaps": marked(report.data_gaps, hidden),
        "outcomes": outcomes.assign(hidden=hide_cells(who, counts, limit)),
        "factor_rates": choose_hidden(kinds, limit),
    }
    return replace(
        report,
        **{name: without_figures(table) for name, table in tables.items()},
        leaks=report.leaks.iloc[:0],
        missing_predictions=[],
        notes=(*report.notes, why_hidden(rates, params)),
    )


def _shared_audit(audit: Audit, params: CheckParams) -> Audit:
    rates, limit = with_marks(audit.all_rates, params), params.hide_counts_under
    _require_enough(audit.rows, "rows", limit)
    further = shared_comparisons(_marked_further(audit.further_comparisons, params), rates, params)
    tables = {name: audit[name] for name in ("stratified", "stratified_others", "twins")}
    tables = {name: protect(name, table, rates, params) for name, table in tables.items()}
    audit = replace(audit, **tables, further_comparisons=without_figures(further))  # type: ignore[arg-type]
    if "hidden" not in rates:
        return audit
    comparisons, sweep = without_figures(shared_comparisons(audit.comparisons, rates, params)), audit.sweep
    data_gaps = marked(audit.data_gaps, hidden_rates(rates).query("truth == 'label'"))

    def thresholds(shared: pd.DataFrame) -> pd.DataFrame:
        """A group with a hidden rate is left out."""
        if sweep is None or hides_other_thresholds(params):
            return pd.DataFrame()
        shown = shared[~marks_of(marked(shared, undivided(hidden_rates(shared))[["attribute", "group"]]))]
        if limit:
            return sweep(shown, choose=partial(_safe_thresholds, limit=limit))
        return protect("thresholds", sweep(shown), rates, params)

    adjusted = protect("adjusted", adjusted_table(further), rates, params)
    audit = replace(
        audit, adjusted=adjusted, sweep=thresholds, notes=(*audit.notes, why_hidden(rates, params))
    )
    if limit:
        return replace(
            audit,
            all_rates=without_figures(rates),
            comparisons=comparisons,
            parity=_parity_without_counts(audit.parity, hidden_rates(rates)),
            changes=_changes_without_counts(audit.changes, hidden_rates(rates), params),
            classes=_classes_without_counts(audit.classes, rates, params),
            data_gaps=without_figures(data_gaps),
            exclusions=without_figures(audit.exclusions.assign(hidden=True)),
        )
    whole = undivided(comparisons)
    spreads = parity_table(whole[~marks_of(whole)], dict.fromkeys(audit.parity["attribute"]), params)
    return replace(
        audit,
        all_rates=_without_stages(without_figures(rates), params),
        comparisons=_without_stages(comparisons, params),
        parity=audit.parity.assign(**spreads.filter(like="_difference")),
        classes=protect("classes", audit.classes, rates, params),
        data_gaps=without_figures(
            data_gaps.assign(hidden=data_gaps["hidden"] & ~data_gaps["metric"].isin(GROUP_METRICS))
        ),
    )


def _marked_further(further: pd.DataFrame, params: CheckParams) -> pd.DataFrame:
    """These rest on parts of groups, whose counts could be subtracted from the groups' own.

    The parts of the latest periods are in no other table, so `fewest_people` says if one of them is small.
    """
    if further.empty:
        return further
    beside = (further["fewest_people"].between(1, params.fewest_shared - 1) & ~further["required"]).to_numpy()
    if beside.any():
        sides = dict.fromkeys(("group", "reference"), beside)
        further = rounded_comparisons(further.copy(), sides, params).assign(rounded=beside)
    if params.hide_counts_under > 1:
        counts = further.filter(regex="(numerator|denominator|people|effective)$").columns
        return further.assign(**dict.fromkeys(counts, np.nan), hidden=further["basis"] != "controls")
    few = further[["group_people", "reference_people"]].min(axis=1).between(1, params.fewest_shared - 1)
    return without_figures(further.assign(hidden=few), keep_sizes=True) if few.any() else further


def _without_stages(table: pd.DataFrame, params: CheckParams) -> pd.DataFrame:
    """To have a row at a stage is to have passed the one before, so a hidden group's rows there go."""
    gone = marks_of(table) & table["segment_of"].isin([*params.stages, *params.crossings])
    return table[~(gone & (table["standing"] == "insufficient") if "standing" in table else gone)]


def _parity_without_counts(parity: pd.DataFrame, hidden: pd.DataFrame) -> pd.DataFrame:
    by_label, shared = hidden[hidden["truth"] == "label"], parity
    selection = by_label[by_label["metric"] == "selection_rate"]
    for name, rows in (("statistical_parity", selection), ("equalised_odds", by_label)):
        ends = marks_of(marked(parity, rows, (f"{name}_highest", f"{name}_lowest")))
        figure = f"{name}_difference"
        shared = shared.assign(**{figure: parity[figure].mask(ends)}, hidden=ends | marks_of(shared))
    return shared


def _classes_without_counts(classes: pd.DataFrame, rates: pd.DataFrame, params: CheckParams) -> pd.DataFrame:
    """A group's table of label against decision is finer than its rates, so it may go where they stay."""
    if classes.empty:
        return classes
    # With weights `people` is an estimate, and a large one may rest on a single record.
    real = "records" if params.weight else "people"
    if classes[real].isna().all():
        return without_figures(classes.assign(hidden=True))
    keys, rates = ["attribute", "group"], undivided(rates[rates["truth"] == "label"])
    wide = classes.pivot(index=keys, columns=["label", "decision"], values=real)
    who = wide.index.to_frame(index=False).merge(rates.drop_duplicates(keys).drop(columns="hidden"))
    chosen = hide_cells(marked(who, hidden_rates(rates)[keys]), wide.to_numpy(), params.hide_counts_under)
    return without_figures(marked(classes, who.loc[chosen, keys]))


def _changes_without_counts(changes: pd.DataFrame, hidden: pd.DataFrame, params: CheckParams) -> pd.DataFrame:
    """The gaps before and after a change rest on every period, so they go where any of those does."""
    if changes.empty:
        return changes
    periods = hidden[hidden["segment_of"] == params.time]
    return without_figures(marked(changes, periods.drop(columns="segment")))


def _safe_thresholds(
    counts: Counts, score: np.ndarray, shown: pd.DataFrame, fixed: list[float], *, limit: int
) -> np.ndarray:
    """The thresholds that leave no small count between neighbours, in a shown group or in the rest."""
    if np.isnan(score).any():
        # The few who have no score could be found by subtraction from the audit's tables.
        return np.empty(0)
    facts = counts.facts
    label = facts["label"].to_numpy() if "label" in facts else np.full(len(facts), NOT_RECORDED)
    kinds = []
    for attribute, groups in shown.groupby("attribute"):
        group = pd.Index(groups["group"]).get_indexer(counts.groups[attribute]) + 1
        kinds.append((group * 3 + label - NOT_RECORDED) * 2 + facts["decision"].to_numpy())
    kept = list(fixed)
    for threshold in spread_thresholds(score, facts["n"].to_numpy(), SCORE_BANDS):
        band = np.searchsorted(sorted([*kept, threshold]), score, side="right")
        cells = (np.bincount(kind * (len(kept) + 2) + band, facts["n"]) for kind in kinds)
        if not any(is_small(people, limit).any() for people in cells):
            kept.append(threshold)
    return np.array(kept)
