"""Every table that the package makes, declared once: how it is shown, and how its small counts are hidden."""

from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd

_NAME, _COLUMNS = "name of the table", "columns of the table"
_WHO = ("attribute", "group", "reference")
_RATE = ("truth", "attribute", "group", "level", "metric")
_SIZES = ("gap", "low", "high")
_TESTED = (*_SIZES, "p_adjusted", "found")


@dataclass(frozen=True)
class Privacy:
    """What a table's figures could reveal. `privacy.protect` acts on it.

    `about` says what its rows describe:

    - `groups` of the audit, of any size, so a row is hidden or rounded where its group's rates are;
    - `large groups` only, so that only `hide_counts_under` can hide a row;
    - `parts` of the groups, which could be subtracted from the audit's own tables, so `hide_counts_under`
      hides them all, or with a `metric` only once one of its rates is hidden;
    - `pay` figures for a regulator, or `raises` for the `people` in each row, which may rest on very few;
    - `nobody`: it holds no count, or marks its own rows.

    Under `hide_counts_under`, a row is hidden if one of its `counts` is small, and those columns are dropped.
    The `withheld` columns are emptied, and figures are rounded to `digits`. A row follows only its group's
    `metric`, if one is named, and an attribute's rows may have to go `together`.

    A column named `fewest` holds the smallest count that its row would reveal, and is never shared.
    """

    about: Literal["groups", "large groups", "parts", "pay", "raises", "nobody"] = "nobody"
    counts: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()
    digits: int | None = None
    metric: str = ""
    together: bool = False


@dataclass(frozen=True)
class Declared:
    """`columns` are shown where the table has values in them; with none, all are.

    The shares in `percent` and the differences in `points` are shown in those units. `rows` is a query for
    the rows worth showing. At most `most` are shown, with a link to the table saved as `file` for the rest.
    """

    caption: str = ""
    empty: str = "There is nothing to show."
    columns: tuple[str, ...] = ()
    percent: tuple[str, ...] = ()
    points: tuple[str, ...] = ()
    rows: str = ""
    most: int = 40
    file: str = ""
    privacy: Privacy = Privacy()


_GROUPS, _PARTS, _CAUSE = Privacy("groups"), Privacy("parts"), Privacy("large groups", digits=3)
# `overlap` gives away how many people are outside the shared strata.
_STRATIFIED = Declared(
    privacy=Privacy(
        "groups", withheld=("overlap", "worst_rate", "worst_other_rate", "worst_p"), metric="selection_rate"
    )
)
# Bands can be subtracted from the confusion matrices, and from each other.
_BANDS = Declared(privacy=Privacy("groups", together=True))
_ADJUSTED = Declared(
    "The gap in the average, raw and adjusted",
    "Nothing was adjusted.",
    (*_WHO, "level", "raw", "difference", "low", "high", "overlap", "reading"),
    percent=("overlap",),
    privacy=_CAUSE,
)

TABLES = {
    # Notebooks 01 and 02
    "cell_sizes": Declared(
        "Cell sizes", "Left out to protect small counts.", most=60, file="cell_sizes", privacy=_PARTS
    ),
    "split": Declared(
        "Cell sizes on each side of the split",
        "No sizes are shown, because no model is trained here or small counts are hidden.",
        rows="part != 'all'",
        most=60,
        file="cell_sizes",
    ),
    "scenario_mix": Declared(
        "Who is in each scenario", "There are no scenarios to show.", file="scenario_mix"
    ),
    "model": Declared("What made the decisions"),
    # Notebook 03
    "counts": Declared(
        "The sums behind each rate",
        columns=(*_RATE, "segment", "numerator", "denominator", "support"),
        most=60,
    ),
    "confusion": Declared(
        "Confusion matrices",
        columns=("attribute", "group", "level", "people", "selected", "tp", "fp", "fn", "tn"),
        most=60,
        file="confusion",
    ),
    "rates": Declared(
        "Rates",
        columns=(*_RATE, "segment", "numerator", "denominator", "value", "low", "high", "insufficient"),
        most=60,
        file="rates",
    ),
    "comparisons": Declared(
        "Gaps: the group minus the reference",
        "There are no such gaps.",
        (
            *("truth", *_WHO, "segment", "level", "metric"),
            *("difference", "difference_low", "difference_high"),
            *("significant", "past_limit"),
        ),
        file="comparisons",
    ),
    "in_words": Declared(
        "Comparisons, worst first. A gap between rates is in percentage points",
        "There are no such comparisons.",
        most=25,
        file="comparisons",
    ),
    "further_in_words": Declared("Further comparisons, worst first", most=25, file="further_comparisons"),
    "exclusions": Declared(
        "Rows left out", "No row was left out.", rows="fate != 'audited'", file="exclusions"
    ),
    "changes": Declared("Each gap’s largest change", "No periods were compared.", file="changes"),
    "twins": Declared(
        "Matched pairs", "There are no matched pairs.", file="twins", privacy=Privacy("groups", together=True)
    ),
    "data_gaps": Declared("Rates under the minimum count", "Every group has enough.", file="data_gaps"),
    "beside_rates": Declared(
        "fairlearn’s figure on the sample, beside ours on all the rows",
        "No recorded group is large enough to show.",
        most=60,
    ),
    "cross_check": Declared(
        "Our metrics against fairlearn’s, on the same rows", "No recorded group was checked."
    ),
    "bootstrap": Declared(
        "The headline gap, resampled", "No gap has enough data to resample.", privacy=_GROUPS
    ),
    "scenario_rates": Declared(
        "Rates in each scenario", "There are no scenarios to show.", file="scenario_rates", privacy=_PARTS
    ),
    **dict.fromkeys(("stratified", "stratified_others"), _STRATIFIED),
    **dict.fromkeys(("score_bands", "roc"), _BANDS),
    **dict.fromkeys(("classes", "thresholds"), Declared(privacy=_GROUPS)),
    **dict.fromkeys(
        ("gaps", "impact", "harm_ratios", "parity", "segments", "further_comparisons"), Declared()
    ),
    **dict.fromkeys(("outcome_confusion", "outcome_rates", "outcome_gaps", "hidden", "rounded"), Declared()),
    "pay_gaps": Declared(
        "The men’s figure minus the women’s, as a share of the men’s",
        "No record of the gender pay gap was asked for, or the data do not say who are women and who men.",
        percent=("gap",),
        file="pay_gaps",
        privacy=Privacy("pay"),
    ),
    # Notebook 04
    "decomposition": Declared(
        "The parts of each gap",
        "Nothing was decomposed. That needs an `amount` and `controls`.",
        file="decomposition",
        privacy=replace(_CAUSE, digits=6),
    ),
    "remedies": Declared(
        "Raises that bring the adjusted gap within its limit",
        "No raises were costed. That needs recorded pay whose gap at equal `controls` fails the audit.",
        privacy=Privacy("raises", withheld=("people", "cost", "share_of_pay")),
    ),
    "repairs": Declared(privacy=_CAUSE),
    "direct_use": Declared(
        "Direct use",
        "No attribute was flipped. That needs a model or features, and recorded groups.",
        (
            *("attribute", "takes", "group", "reference", "rows", "flips", "share", "low", "high"),
            *("permitted", "change", "change_low", "change_high", "found"),
        ),
        percent=("share", "low", "high"),
        privacy=replace(_CAUSE, counts=("rows", "flips")),
    ),
    "probe": Declared(
        "Recovering each group from the features",
        "No probe was fitted. That needs features that vary, and recorded groups.",
        file="probe",
    ),
    "probe_importance": Declared(
        "The fall in the probe’s score with each feature permuted",
        "No attribute leaks, so no feature was permuted.",
        most=12,
        file="probe_importance",
    ),
    "odds_ratios": Declared(
        "The reference’s odds of the favourable label, over the group’s",
        "The label was not tested, so there are no odds.",
        (*_WHO, "odds_ratio", "odds_low", "odds_high", "formula"),
        file="label_effects",
    ),
    "retrained": Declared(
        "Retrained with each feature and without",
        "No feature was permuted, so nothing was retrained.",
        (*_WHO, "feature", "refitted_gap", "retrained_gap", "auc", "retrained_auc", "because"),
        points=("refitted_gap", "retrained_gap"),
        most=8,
        file="neutralised",
    ),
    "label_effects": Declared(
        "Share with the favourable label, adjusted to equal features",
        "The label was not tested. That needs a yes-or-no label, features and recorded groups.",
        (
            *_WHO,
            "rate",
            "reference_rate",
            "outcome_rate",
            "outcome_reference_rate",
            "gap",
            "p_adjusted",
            "reading",
        ),
        percent=("rate", "reference_rate", "outcome_rate", "outcome_reference_rate"),
        points=("gap",),
        privacy=_CAUSE,
    ),
    "shap": Declared(
        "Each feature’s share of the gap in mean score or amount",
        "No gap was shared out. That needs recorded groups, and a model that gives a number.",
        most=20,
        file="shap",
        privacy=_CAUSE,
    ),
    "neutralised": Declared(
        "The selection gap with each feature permuted",
        "No feature was permuted. That needs a model’s decisions, and either a gap or a revealing feature.",
        (*_WHO, "feature", "gap", "gap_without", "move", "chance", "share", "earned", "role"),
        percent=("share", "earned"),
        points=("gap", "gap_without", "move", "chance"),
        file="neutralised",
        privacy=_CAUSE,
    ),
    "patterns": Declared(
        "Patterns, most significant first",
        "No pattern was tested. That needs yes-or-no decisions, recorded groups, and a score or a label.",
        (*_WHO, "pattern", *_TESTED, "cut", "reference_cut"),
        points=_SIZES,
        file="patterns",
        privacy=_CAUSE,
    ),
    "adjusted_means": _ADJUSTED,
    "adjusted": replace(
        _ADJUSTED,
        caption="The gap in positive decisions, raw and adjusted",
        points=("raw", "difference", "low", "high"),
    ),
    "missingness": Declared(
        "Missing values, most uneven first",
        "No missing values were compared. That needs features or other fields, and recorded groups.",
        (*_WHO, "feature", "share", "reference_share", *_TESTED),
        percent=("share", "reference_share"),
        points=_SIZES,
        file="missingness",
        privacy=replace(
            _CAUSE,
            counts=("blanks", "filled", "rows", "reference_blanks", "reference_filled", "reference_rows"),
        ),
    ),
    "slices": Declared(
        "Candidates from one half, measured on the other",
        "No slice was put forward to test.",
        ("slice", "rate", "other_rate", *_TESTED, "insufficient"),
        percent=("rate", "other_rate"),
        points=_SIZES,
        privacy=replace(_CAUSE, counts=("harmed", "spared", "rows", "other_harmed", "other_rows")),
    ),
    "repair_verdicts": Declared(
        "Repairs tried",
        "No repair was tried. If one was called for, the next section says why.",
        ("repair", "result", "treats_cause", "ratio", "performance_change", "selection_change", "remark"),
        most=100,
        file="repair_verdicts",
        privacy=_CAUSE,
    ),
    "skipped": Declared("Checks that lack their inputs", "Every check had its inputs."),
    # Notebook 05
    **dict.fromkeys(("coverage", "checklist"), Declared()),
    # The de-identification notebooks
    "totals": Declared(),
    "outcomes": Declared(privacy=Privacy("groups", counts=("masked", "cut_short", "missed"))),
    "gold": Declared("Gold spans by group", "The documents hold no gold spans.", privacy=_PARTS),
    "factor_rates": Declared(
        "Rates by kind of identifier",
        columns=("factor", "category", "metric", "numerator", "denominator", "value", "low", "high"),
        file="factor_rates",
    ),
    "like_for_like": Declared(
        "The gaps found, among like identifiers",
        "There is no such gap to examine.",
        privacy=Privacy("parts", metric="leakage_rate"),
    ),
}


def named(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """The same table, which now shows itself as `TABLES[name]`. Selecting and sorting its rows keep that."""
    table = table.copy(deep=False)
    table.attrs = {**table.attrs, _NAME: name, _COLUMNS: column_names(table)}
    return table


def column_names(table: pd.DataFrame) -> str:
    """The names in order, a line each. pandas copies `attrs` at every step, and one text costs it nothing."""
    return "\n".join(sorted(set(map(str, table.columns))))


def look_of(table: pd.DataFrame | pd.Series) -> Declared:
    """A table whose columns the user has chosen shows those, in our units."""
    look = TABLES.get(table.attrs.get(_NAME, ""), Declared(most=60))
    if isinstance(table, pd.DataFrame) and column_names(table) == table.attrs.get(_COLUMNS):
        return look
    return Declared(percent=look.percent, points=look.points, most=60)


def flattened(table: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """A table as a spreadsheet shows it: one line of header, and an index of labels as its first columns."""
    if isinstance(table, pd.Series):
        table = table.to_frame("value" if table.name is None else table.name)
    index, flat = table.index, with_plain_header(table)
    if index.names == [None] and (index.dtype.kind == "i" or not len(index)):
        return flat
    names = ["index" if name is None else _heading(name) for name in index.names]
    return flat.reset_index(names=names, allow_duplicates=True)


def with_plain_header(table: pd.DataFrame) -> pd.DataFrame:
    """The table with one line of text as its header."""
    return table.set_axis([_heading(name) for name in table.columns], axis="columns")


def _heading(name: object) -> str:
    return " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name)
