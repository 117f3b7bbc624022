"""The facts behind a verdict that no finding gives: what stops a pass, and what strata, periods and matched
pairs showed. Their sentences are macros in `templates/`.
"""

import math
from collections.abc import Callable
from typing import Any

import pandas as pd

from audit_lib.findings.figures import Figure, Unit
from audit_lib.findings.names import Names
from audit_lib.findings.templating import phrase
from audit_lib.findings.wording import (
    HIDDEN,
    METRIC_NAMES,
    is_hidden,
    limit_text,
    number,
    ratio_text,
    scope_of,
    worded,
)
from audit_lib.measure.audit import Audit
from audit_lib.measure.comparisons import RATIOS
from audit_lib.measure.harms import worse_first
from audit_lib.measure.matched_pairs import permission
from audit_lib.measure.rules import OVER_THE_LIMIT
from audit_lib.measure.sums import tuples, undivided
from audit_lib.params.decisions import CheckParams
from audit_lib.text import listed, points

# Gives a row's metric in a reader's words.
Plain = Callable[[Any], str]


def held_back(audit: Audit, attribute: str, params: CheckParams, plain: Plain | None = None) -> str:
    """What keeps an attribute at "cannot say", and the records that would settle it."""
    rows = undivided(audit.all_comparisons[audit.all_comparisons["attribute"] == attribute])
    match reason := audit.parity.set_index("attribute")["held_by"].get(attribute):
        case "too_few":
            return _too_few(audit, attribute, params.min_count, None if audit.levels else plain)
        case "small_group":
            first, *rest = tuples(
                worse_first(rows[rows["standing"] == "small_group"]).drop_duplicates("group")
            )
            return phrase("held_back.small_groups", first, worded(first, params), [row.group for row in rest])
        case "open":
            return _open(rows[rows["required"].ne(False)] if "required" in rows else rows, params, plain)
        case "strata":
            strata = pd.concat([audit.stratified, audit.stratified_others]).sort_values("worst_p")
            differ = strata[(strata["attribute"] == attribute) & strata["strata_differ"]]
            return phrase("strata_parts.strata_differ", audit.strata, tuples(differ))
    return phrase("held_back.reason", reason) or _too_few_pairs(audit.twins, attribute, params)


def _too_few(audit: Audit, attribute: str, min_count: int, plain: Plain | None) -> str:
    rates = audit.all_rates[(audit.all_rates["attribute"] == attribute) & ~audit.all_rates["unspecified"]]
    if rates["group"].nunique() < 2:
        return phrase("held_back.reason", "one_group")
    small = audit.data_gaps[audit.data_gaps["attribute"] == attribute]
    rows = undivided(audit.comparisons[audit.comparisons["attribute"] == attribute])
    compared = rows["metric"][
        (rows["kind"] == "gap") & ~rows["unspecified"] & rows["status"].isin(["pass", "fail"])
    ]
    small = small[
        small["group"].isin(rates["group"]) & ~small["metric"].isin([] if audit.levels else compared)
    ]
    if small.empty:
        return phrase("held_back.reason", "unlabelled")
    lacking = tuples(rates[rates["metric"].isin(small["metric"])].drop_duplicates("metric"))
    return phrase(
        "held_back.too_few",
        groups=small["group"].unique(),
        metrics=[] if plain else [METRIC_NAMES[name] for name in small["metric"].unique()],
        only=plain(lacking[0]).removesuffix(",") if plain and len(lacking) == 1 else "",
        compared=len(compared),
        min_count=min_count,
        nearest=tuples(small.sort_values("records_to_settle", kind="stable").drop_duplicates("metric"))[-1],
    )


def _open(comparisons: pd.DataFrame, params: CheckParams, plain: Plain | None) -> str:
    """The clearest gap that exceeds its limit, or else the one that is slowest to pass."""
    rows = worse_first(comparisons[comparisons["standing"].isin(["unconfirmed", "unsettled"])])
    growth = (rows["records_to_settle"] / (rows["group_people"] + rows["reference_people"])).fillna(math.inf)
    past = rows["standing"] == "unconfirmed"
    # The tables list the gaps from the reference group, so one of those is quoted if it exceeds its limit.
    rows = rows.assign(unlisted=past & (rows["kind"] == "range"))
    rows = rows.assign(inside=~past, hidden_last=rows["gap"].isna(), growth=growth.where(past, -growth))
    row = tuples(rows.sort_values(["inside", "hidden_last", "unlisted", "growth"], kind="stable"))[0]
    said = worded(row, params)
    if row.scale != "share":
        size, limit, bound = said.size, limit_text(row), limit_text(row, row.bound)
    elif row.kind in RATIOS:
        size, limit, bound = said.size, f"{row.limit:.2f}", ratio_text(row.bound, row.limit)
    else:
        size, limit, bound = f"{said.size} points", f"{100 * row.limit:g}", f"{points(row.bound)} points"
    fewer, smaller = min((row.group_people, row.group), (row.reference_people, row.reference))
    return phrase(
        "held_back.open_gap",
        *(row, said, scope_of(row), plain(row) if plain else ""),
        *(size, limit, bound if math.isfinite(row.bound) else ""),
        *(smaller, fewer / (row.group_people + row.reference_people)),
    )


def set_aside_note(comparisons: pd.DataFrame, params: CheckParams) -> list[str]:
    """The worst ratio over its limit that the user's `metrics` left out, if there is one."""
    if params.judges_screen:
        return []
    rows = comparisons[(comparisons["standing"] == "set_aside") & comparisons["status"].isin(OVER_THE_LIMIT)]
    rows = rows.assign(doubtful=~rows["significant"], pair=~rows["single"], harm=rows["kind"] == "harm")
    rows = rows.assign(size=rows["value"].where(~rows["harm"], -rows["value"]))
    names, shown = Names(params), not params.hide_counts_under
    return [
        phrase(
            "held_back.set_aside",
            row,
            worded(row, params),
            names.attribute(row.attribute),
            *names.pair(row),
            shown,
        )
        for row in tuples(rows.sort_values(["doubtful", "pair", "harm", "size"]).head(1))
    ]


def strata_sentence(audit: Audit, attribute: str, group: str, other: str, *, caution: bool = True) -> str:
    """What comparing two groups within strata shows. It is empty where they were not compared."""
    for row in (*tuples(audit.stratified), *tuples(audit.stratified_others)):
        if row.attribute == attribute and {row.group, row.reference} == {group, other}:
            odds = [row.odds_ratio, row.low, row.high, row.pooled_odds_ratio]
            if row.group != group:
                odds = [1 / odds[at] if odds[at] else math.nan for at in (0, 2, 1, 3)]
            return phrase(
                "strata_parts.within_strata", row, listed(audit.strata), group, other, odds, caution
            )
    return ""


def worse_off_first(row: Any) -> Any:
    """A row of `changes`, about the group that the change went against."""
    if row.worse:
        return row
    figures = {"before": row.before, "after": row.after, "change": row.change}
    figures |= {"low": row.high, "high": row.low}
    turned = {name: 1 / value if row.scale == "size" else -value for name, value in figures.items()}
    return row._replace(group=row.reference, reference=row.group, worse=True, **turned)


def cause_of_change(row: Any) -> str:
    return phrase("change_parts.cause_of_change", row.cause)


def moved(row: Any) -> tuple[Figure, Figure, Figure]:
    """A row of `changes`: its gap before and since, and the size of the change."""
    unit: Unit = "points" if row.scale == "share" else "amount" if row.scale == "amount" else "ratio"
    change, directed = Figure("change in the gap", row.change, unit, row.low, row.high), unit != "ratio"
    return (
        Figure("gap before", row.before, unit, beside=(row.after,), directed=directed),
        Figure("gap since", row.after, unit, beside=(row.before,), directed=directed),
        -change if row.change < 0 else change,
    )


def move_text(row: Any) -> str:
    return phrase("change_parts.move", *moved(row))


def shifted(params: CheckParams) -> str:
    """What the shift between matched pairs is of."""
    return "amount" if params.measured.continuous else "score"


def loses(row: Any, params: CheckParams) -> bool:
    """Whether a matched pair's group is the worse off: by the flips, or by the shift if only that shows."""
    by_shift = row.shift_significant and not row.significant
    return bool(row.higher != params.measured.favourable if by_shift else row.worse)


def sides(row: Any, params: CheckParams) -> tuple[str, str]:
    """Of matched pairs, the worse off and the other."""
    return (row.group, row.reference) if loses(row, params) else (row.reference, row.group)


def failing_pairs(pairs: pd.DataFrame, params: CheckParams) -> list[str]:
    """A line for the gate on each comparison of matched pairs that fails."""
    return [
        phrase(
            "pair_parts.pairs_fail",
            row,
            *(Names(params).who(row.attribute, name) for name in sides(row, params)),
            (row.against, row.in_favour) if loses(row, params) else (row.in_favour, row.against),
            shifted(params),
        )
        for row in tuples(pairs)
        if row.breach
    ]


def pair_cells(row: Any, params: CheckParams) -> list[str]:
    """A row of `twins` for a table: its sets, those against and in favour, the shift and the result."""
    result = f"{shifted(params)} shifts, within the limit" if row.shift_significant else "no imbalance"
    if row.significant or row.shift_breach:
        result = "direct use, as permitted" if permission(row.attribute, params) else "direct use"
    elif not row.cleared:
        result = "cannot say"
    if is_hidden(row):
        return [HIDDEN, "", "", "", result]
    counts = (f"{count:,.0f}" for count in (row.sets, row.against, row.in_favour))
    return [*counts, number(row.shift) if pd.notna(row.shift) else "", result]


def pairs_key(params: CheckParams, *, shift: bool) -> str:
    """What the columns of the table of matched pairs mean."""
    return phrase("pair_parts.pairs_key", params.swapped, shifted(params) if shift else "")


def _too_few_pairs(pairs: pd.DataFrame, attribute: str, params: CheckParams) -> str:
    rows = [row for row in tuples(undivided(pairs)) if row.attribute == attribute and not row.cleared]
    if not rows:
        return ""
    row = min(rows, key=lambda row: row.sets)
    return phrase("pair_parts.pairs_too_few", row, listed(Names(params).pair(row)), params, shifted(params))
