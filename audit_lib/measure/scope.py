"""What an audit can and cannot judge: its refusals, and the warnings on how it read the columns."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from audit_lib.data.counts import Counts
from audit_lib.data.labels import is_doubtful
from audit_lib.errors import InputError, quoted
from audit_lib.measure.intervals import share
from audit_lib.measure.rules import OVER_THE_LIMIT
from audit_lib.measure.sums import tuples, undivided
from audit_lib.measure.verdicts import UNJUDGED
from audit_lib.metrics import AMOUNT_METRICS, DECISION_METRICS, METRICS
from audit_lib.params.decisions import CheckParams
from audit_lib.text import as_text, listed, words_in

_HEAVY_TAILS = 5
_REJECTION = re.compile("reject(ed|ion)?|den(y|ied|ial)|declined?|refus(ed|al)")


def refuse_unmeasurable(counts: Counts, params: CheckParams) -> None:
    """An audit must not come out clean because its metrics could not be measured."""
    labelled = bool({"label", "outcome", "label_level", "outcome_level"} & set(counts.facts))
    if "auc" in params.metrics and not (labelled and "score" in counts.facts):
        raise InputError("metrics: auc needs a `score` and a `label`. Give them, or take auc out.")
    decided = "decision" in counts.facts or "level" in counts.facts
    for name in params.metrics:
        if name == "median" and counts.chances:
            raise InputError("metrics: a median needs recorded groups. Take out median, or `probabilities`.")
        if name in AMOUNT_METRICS and name.replace("median", "mean") not in counts.numbers:
            needs = listed(f"`{key}`" for key in METRICS[name].numerator)
            raise InputError(f"metrics: {name} needs {needs}. Give what it needs, or take {name} out.")
        if name in DECISION_METRICS and name != "auc" and not decided:
            way = (
                "Select from the lists with `top_k`"
                if params.measured.ranked
                else "Give the amount as a `score`"
            )
            raise InputError(f"metrics: {name} needs yes-or-no decisions. {way}, or take {name} out.")
    if not labelled and not {"selection_rate", "median", *counts.numbers} & set(params.metrics):
        raise InputError(
            f"metrics: without a `label`, {listed(params.metrics)} cannot be measured. "
            "Give one, or judge selection_rate."
        )


def estimate_notes(counts: Counts, params: CheckParams) -> list[str]:
    notes = [
        f"The groups of {attribute} are estimated, not recorded. Their figures are the least-squares "
        "estimate, which assumes that within a group the probabilities say nothing more about the result. "
        "The `weighted` estimate assumes instead that at equal probabilities the group says nothing more, "
        "and usually shrinks gaps. Nothing passes where the two disagree, and no pair or stratum "
        "includes this attribute."
        for attribute in counts.chances
    ]
    if params.weight:
        notes.append(
            f"Figures are weighted by {params.weight}. Counts are of rows, shared out in the weighted "
            "proportions, and intervals allow for the uneven weights."
        )
    return notes


def tail_warnings(rates: pd.DataFrame) -> list[str]:
    """The squared error's spread over its mean gives the kurtosis of the errors, which is 3 if normal."""
    if "sd" not in rates:
        return []
    rows = rates[(rates["metric"] == "rmse") & ~rates["insufficient"] & rates["second_attribute"].isna()]
    if not (rows["sd"] ** 2 > (_HEAVY_TAILS - 1) * rows["value"] ** 4).any():
        return []
    return [
        "A few very large errors dominate the root mean squared error (RMSE), so its intervals are too "
        "narrow. Go by the mean absolute error (MAE)."
    ]


def favourable_decision(params: CheckParams, threshold: float | None) -> str:
    """Which decision the audit takes to be good for the person, as a sentence."""
    measured = params.measured
    if not measured.direction:
        return f"The audit treats {favourable_answer(params, threshold)} as the favourable decision."
    return measured.direction.format(
        higher=("lower", "higher")[measured.favourable],
        better=("worse", "better")[measured.favourable],
        amount=f"“{params.amount}”" if params.amount else f"prediction of “{params.actual}”",
        best="".join(params.tiers[-1:]),
    )


def favourable_answer(params: CheckParams, threshold: float | None) -> str:
    """Of two decisions, the one that is good for the person: "a positive value of “hired”"."""
    favourable = params.measured.favourable
    side = ("negative", "positive")[favourable]

    def values(positive: Sequence[str]) -> str:
        return ("anything but ", "")[favourable] + " or ".join(f"“{value}”" for value in positive)

    if params.stages:
        return f"a {side} value at each stage"
    if params.selected:
        return f"the one that “{params.selected}” {('does not count', 'counts')[favourable]}"
    if params.decision and params.decision_positive:
        return f"{values(params.decision_positive)} in “{params.decision}”"
    if params.decision:
        return f"a {side} value of “{params.decision}”"
    if params.score and threshold is not None:
        scores = (f"under {threshold:g}", f"of {threshold:g} or more")[favourable]
        return f"a value {scores} in “{params.score}”"
    if params.label and params.label_positive and not params.decision_positive:
        return f"a prediction of {values(params.label_positive)} for “{params.label}”"
    return f"a {side} prediction" + (f" of “{params.label}”" if params.label else "")


def with_one_decision(counts: Counts) -> list[str]:
    """The attributes whose named groups all got the same decision, so that no gap could have shown."""
    found = []
    for attribute, column in counts.groups.items():
        named = np.array([name not in counts.non_answers for name in column.array.categories.tolist()])
        if _all_alike(counts, named[column.array.codes]):
            found.append(str(attribute))
    return found


def _all_alike(counts: Counts, rows: np.ndarray | slice = slice(None)) -> bool:
    facts = counts.facts
    if given := next(filter(facts.__contains__, ("decision", "level")), None):
        answers = facts[given].to_numpy()[rows]
        return bool(len(answers) and answers.min() == answers.max())
    # The first of the numbers is the amount or the exposure.
    first, second = (facts[f"{next(iter(counts.numbers))}:{power}"].to_numpy()[rows] for power in (1, 2))
    return bool(
        len(first)
        and np.allclose(second, first[0] ** 2, rtol=1e-9, atol=0)
        and np.allclose(first, first[0], rtol=1e-9, atol=0)
    )


def why_untested(counts: Counts, comparisons: pd.DataFrame, uniform: list[str], params: CheckParams) -> str:
    """Why the whole audit shows nothing, or nothing where it does. `uniform` is from `with_one_decision`."""
    if _all_alike(counts):
        if "decision" not in counts.facts:
            return (
                f"Nothing was tested: everyone has the same {params.measured.noun}. Check "
                "the column that holds it."
            )
        everyone = bool(counts.facts["decision"].iat[0])
        if params.measured.ranked and not params.decision:
            return (
                f"Nothing was tested: {'everyone' if everyone else 'nobody'} is selected. Check `top_k` "
                "against the lists’ length."
            )
        said = f"{'everyone is' if everyone else 'nobody is'} {params.measured.decisions[0]}"
        if counts.threshold is None:
            return f"Nothing was tested: {said}. Check the decisions, and which of their values is positive."
        return (
            f"Nothing was tested: {said}, because the threshold, {as_text(counts.threshold)}, is "
            f"{'at or below' if everyone else 'above'} every score. Check the threshold "
            "against the scores’ scale."
        )
    if len(uniform) == len(params.groups):
        return "Nothing was tested: everyone in a named group got the same decision. Check the group columns."
    judged = comparisons["standing"].notna() & ~comparisons["standing"].isin(["insufficient", *UNJUDGED])
    if (
        judged & (comparisons["group"] != comparisons["reference"]) & ~comparisons["attribute"].isin(uniform)
    ).any():
        return ""
    return (
        f"Nothing was tested: no two named groups have {params.min_count:,} records each under a judged "
        "rate. Collect more, or merge groups with `coding`."
    )


def is_rank(column: str) -> bool:
    """Whether a column is named like a position, in which 1 is best."""
    return bool({"rank", "ranking", "ranked", "position"} & set(words_in(column)))


def _is_rejection(column: str) -> bool:
    words = set(words_in(column))
    return not words & {"not", "no", "non"} and any(map(_REJECTION.fullmatch, words))


def undisclosed_gaps(comparisons: pd.DataFrame) -> pd.DataFrame:
    """Significant gaps over a limit between those who did not disclose an attribute and a group."""
    rows = undivided(comparisons[comparisons["standing"] == "non_answer"])
    return rows[rows["status"].isin(OVER_THE_LIMIT) & rows["significant"] & rows["single"]]


def undisclosed_warnings(comparisons: pd.DataFrame) -> list[str]:
    """For `check`, which has no findings. A run reports these gaps as findings."""
    if not (comparisons["standing"] == "non_answer").any():
        return []
    warnings = []
    for attribute, rows in undisclosed_gaps(comparisons).groupby("attribute", sort=False):
        better = rows["group"][~rows["worse"]].tolist()
        who = listed(dict.fromkeys(better or rows["group"]), 3)
        fare = "better than the reference" if better else "worse than a named group"
        warnings.append(
            f"By {attribute}, those whose group is {who} fare {fare}, by a significant gap that exceeds "
            "the limit. They are not a group, so this does not fail the audit. Find out who they are."
        )
    return warnings


def unjudged_warnings(comparisons: pd.DataFrame, params: CheckParams) -> list[str]:
    warnings = []
    if params.score and not params.decision and is_rank(params.score):
        warnings.append(
            f"“{params.score}” is named like a rank, but its highest values count as positive. If 1 is best, "
            "give it as `rank`."
        )
    if params.measured.thresholded and params.measured.favourable and not params.decision_positive:
        warnings += [
            f"“{name}” is named like a refusal, but the audit treats its positive value as favourable. If it "
            "is one, " + ("give its opposite as the stage." if params.stages else "set `adverse`.")
            for name in params.stages or [params.decision or ""]
            if _is_rejection(name)
        ]
    if comparisons["swollen"].any() and len(rows := undivided(comparisons.query("swollen and single"))):
        name = rows["metric"].iat[0]
        column = params.own_metrics[name].of if name in params.own_metrics else params.amount
        warnings.append(
            f"A few extreme values hold most of the spread in {column or name}, so any gap looks small in "
            "standard deviations. List a code such as 999999 under `missing`, or audit a logarithm, a "
            "threshold or tiers as well."
        )
    references = tuples(comparisons[["attribute", "reference"]].drop_duplicates())
    warnings += [
        f"In {attribute}, others are measured against {quoted([name])}, taken as a real group. If it means "
        "“not disclosed”, list it under `non_answers` (--non-answers); if it is real, under `real_groups`."
        for _, attribute, name in references
        if attribute in params.groups and is_doubtful(name, params)
    ]
    return warnings


# A useless model must not be taken for a reversed one: the odds must be this low, by this many errors.
_ODDS_RATIO, _ERRORS = 2 / 3, 3.5
# By group, the true and false positive rates, each with its effective size.
_Groups = dict[str, dict[str, tuple[float, float]]]


def opposed_truths(rates: pd.DataFrame, params: CheckParams) -> list[str]:
    """A warning where, in the groups of every attribute, positive decisions follow negative labels."""
    sides: dict[str, dict[str, dict[str, _Groups]]] = {}
    wanted = rates["metric"].isin(["tpr", "fpr"]) & rates["second_attribute"].isna() & rates["segment"].isna()
    for row in tuples(
        rates.loc[wanted, ["truth", "attribute", "group", "metric", "level", "value", "effective"]]
    ):
        groups = sides.setdefault(row.truth, {}).setdefault(row.attribute, {}).setdefault(str(row.level), {})
        groups.setdefault(row.group, {})[row.metric] = row.value, row.effective
    given, way_out = "the positive decision", "`decision_positive` or the direction of any score"
    if params.measured.has_levels:
        given, way_out = "a better tier", "the order of `tiers`"
    return [
        f"The decisions run against “{getattr(params, truth)}”: those who count as positive in it get "
        f"{given} less often than the rest. One of the two is probably read the wrong way round, which "
        f"would swap the error rates, or who is harmed. Check `{truth}_positive`, and {way_out}."
        for truth, attributes in sides.items()
        if params.measured.ordered
        and all(any(map(_opposed, levels.values())) for levels in attributes.values())
    ]


def _opposed(groups: _Groups) -> bool:
    """Mantel and Haenszel's odds ratio and test, on the effective counts."""
    both = [(*one["tpr"], *one["fpr"]) for one in groups.values() if len(one) == 2]
    tpr, positives, fpr, negatives = np.nan_to_num(np.array(both, dtype=float).reshape(-1, 4)).T
    weight = np.nan_to_num(share(positives * negatives, positives + negatives))
    selected = np.nan_to_num(share(tpr * positives + fpr * negatives, positives + negatives))
    error = np.sqrt(abs(weight @ (selected * (1 - selected))))
    low = weight @ (tpr * (1 - fpr)) < _ODDS_RATIO * (weight @ (fpr * (1 - tpr)))
    return bool(low and weight @ (fpr - tpr) > _ERRORS * error)
