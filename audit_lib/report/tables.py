"""Comparisons and rates as tables of text, with the important rows first."""

from collections.abc import Mapping

import pandas as pd

from audit_lib.findings.names import Words, leading_part, params_within, part_of
from audit_lib.findings.wording import (
    HIDDEN,
    METRIC_NAMES,
    STANDINGS,
    Comparison,
    rate_cell,
    scope_of,
    worded,
)
from audit_lib.measure.audit import Audit
from audit_lib.measure.comparisons import RATIOS
from audit_lib.measure.harms import leading_level, worse_first
from audit_lib.measure.sums import filled, where_of
from audit_lib.params.schema import Params
from audit_lib.report.html import Html, render
from audit_lib.text import lines, upper_first

_MOST_GROUPS, _MOST_METRICS, _MOST_LEVELS, _MOST_MATRICES = 10, 5, 12, 30


def comparisons_table(
    comparisons: pd.DataFrame, params: Params | None = None, *, ratios: bool = False, most: int = 25
) -> Html:
    """Judged gaps, or ratios, with the worse-off group named first. `params` supply the report's nouns."""
    rows = in_words(comparisons[comparisons["kind"].isin(RATIOS) == ratios], params)
    return render("comparisons", rows=rows, ratios=ratios, most=most)


def in_words(gaps: pd.DataFrame, params: Params | None = None) -> pd.DataFrame:
    """The judged rows of `gaps` for a reviewer: worst first, with the worse-off group named first."""
    if gaps.empty:
        return pd.DataFrame()
    rows = worse_first(gaps[gaps["standing"].notna()])
    rows = rows.assign(ratio=rows["kind"].where(rows["kind"].isin(RATIOS)))
    rows = rows.drop_duplicates(
        ["attribute", "group", "reference", "metric", "truth", "ratio", *filled(rows, "level", "scope")]
        + (["segment"] if filled(rows, "segment_of") else [])
    )
    if filled(rows, "segment_of"):
        # A segment need not pass, so only those that exceed a limit are news.
        rows = rows[rows["segment"].isna() | (rows["standing"] == "breach")]
    rows = rows.assign(urgency=rows["standing"].map(list(STANDINGS).index), pair=~rows["single"].astype(bool))
    rows = rows.sort_values(["urgency", "pair", "p_value"], kind="stable")
    return pd.DataFrame(comparison_row(row, params) for row in rows.itertuples())


def comparison_row(row: Comparison, params: Params | None) -> dict[str, str]:
    """One comparison's cells, by heading."""
    said, attribute, plain = worded(row, params), row.attribute, ""
    own, other, name = row.group, row.reference, said.measure
    if params:
        segment, level = where_of(row)
        words = Words(params_within(params, segment, level, graded=params.multiclass))
        own, other, attribute = (
            words.label(attribute, own),
            words.label(attribute, other),
            words.attribute(attribute),
        )
        name = words.reworded(name, [*params.controls, *params.by, *params.strata]) if scope_of(row) else name
        plain = (
            ""
            if row.kind in RATIOS
            or getattr(row, "basis", "") == "top"
            or (level and params.tiers and row.metric != "selection_rate")
            else words.plain(row.metric, row.truth)
        )
    doubtful = row.standing == "breach" and not getattr(row, "past_limit", True)
    return {
        "Group": lines(own, attribute),
        "Against": other,
        "Measure": upper_first(lines(plain, name)),
        "Size": said.cell,
        "Result": lines(upper_first(said.result), "the true gap may be within it" if doubtful else ""),
    }


def rate_grid(
    rates: pd.DataFrame, names: Mapping[tuple[str, str], str], params: Params, title: str = "Group"
) -> pd.DataFrame:
    """A column for each metric, and a row for each of `names`, which go by attribute and group."""
    words, rows = Words(params), {key: {title: name} for key, name in names.items()}
    for rate in rates.itertuples():
        name = "" if rate.metric in params.own_metrics else METRIC_NAMES[rate.metric]
        header = lines(words.plain(rate.metric, rate.truth), name)
        rows[rate.attribute, rate.group][header] = rate_cell(rate)
    return pd.DataFrame(rows.values())


def group_tables(audit: Audit, params: Params) -> Html:
    """Each group's judged rates. Of tiers or classes, the leading one is open and the next few are folded."""
    levels = [level for level in audit.levels if level != leading_level(audit)][:_MOST_LEVELS]
    classes = list(audit.classes.groupby(["attribute", "group"], sort=False)) if len(audit.classes) else []
    return render(
        "rates",
        params=params,
        leading=_RateTables(*leading_part(audit, params)),
        levels={level: _RateTables(*part_of(audit, params, None, level)) for level in levels},
        own_metrics=_RateTables(audit.within(), params) if audit.levels and params.own_metrics else None,
        matrices={who: _matrix(rows) for who, rows in classes[:_MOST_MATRICES]},
        most=_MOST_GROUPS,
    )


def _matrix(rows: pd.DataFrame) -> pd.DataFrame:
    """A group's confusion matrix of classes."""
    matrix = rows.pivot_table("people", "label", "decision", "first", sort=False, dropna=False)
    matrix = matrix.map(lambda people: HIDDEN if pd.isna(people) else f"{people:,.0f}")
    return matrix.add_prefix("Given ").rename_axis("Truly").reset_index()


class _RateTables:
    """The rates to show for one tier or class, or for a whole audit that has none."""

    def __init__(self, audit: Audit, params: Params) -> None:
        self.audit, self.params, self.words = audit, params, Words(params)
        present = set(audit.rates["metric"])
        wanted = dict.fromkeys(["selection_rate", *params.metrics, "median", "ppv"])
        self.metrics = [name for name in wanted if name in present][:_MOST_METRICS]
        errors = [name for name in self.metrics if name in params.metrics and name != "selection_rate"]
        self.outcome_metrics = ["base_rate", *errors] if len(audit.outcome_rates) else []
        pairs = audit.parity[~audit.parity["attribute"].isin(params.groups)]
        pairs = pairs.sort_values("verdict", key=lambda said: said != "do_not_deploy", kind="stable")
        self.worst_pair = next(iter(pairs["attribute"]), None)

    def grid(self, attribute: str, metrics: list[str], truth: str) -> pd.DataFrame:
        """Of many groups, the reference comes first, then those that exceed a limit, then the largest."""
        audit, reference = self.audit, self.audit.references.get(attribute)
        rates = audit.outcome_rates if truth == "outcome" else audit.rates
        rates = rates[(rates["attribute"] == attribute) & rates["metric"].isin(metrics)].assign(truth=truth)
        rates = rates.sort_values("metric", key=lambda names: names.map(metrics.index), kind="stable")
        groups = list(rates["group"].unique())
        if len(groups) > _MOST_GROUPS:
            over = set(audit.comparisons.query("attribute == @attribute and standing == 'breach'")["group"])
            people = audit.confusion.query("attribute == @attribute").set_index("group")["people"].fillna(0)
            groups.sort(key=lambda group: (group != reference, group not in over, -people[group]))
        names = {
            (attribute, group): lines(self.words.label(attribute, group), "reference" * (group == reference))
            for group in groups
        }
        return rate_grid(rates, names, self.params)
