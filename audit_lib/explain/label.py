"""Does the label treat groups differently at equal features, and does the trusted outcome?"""

import json
import math
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from audit_lib.data.counts import NOT_RECORDED
from audit_lib.data.sample import Rows
from audit_lib.explain.estimates import Difference, Estimate, at_equal_attributes
from audit_lib.explain.learners import default_learner, name_of, predicted_alone, require_estimator
from audit_lib.explain.logistic import GroupEffect, Regression, group_effects
from audit_lib.explain.sample import Pair, Sample, corrected, most_significant_first, subset
from audit_lib.measure.intervals import ALPHA, alpha_each
from audit_lib.model.model import unprotected
from audit_lib.model.reference import standardised
from audit_lib.text import fold

_MOST_FEATURES = 3
_LEAST_CHANCE, _LEAST_SPREAD = 0.01, 0.25


def label_effects(sample: Sample, regression: Regression | None = None, learner: Any = None) -> pd.DataFrame:
    """Test whether the label differs by group at equal features, and whether the trusted outcome does.

    Rows are turned so that the label is less favourable to `group`.
    Rates and gaps are of the favourable value, at equal features, `controls` and other attributes.
    `odds_ratio`, for `reference` over `group`, is from the `regression` with this `formula`, and decides
    nothing. `excess` is how much wider the label's gap is than the outcome's. `reading` is `established`,
    `consistent`, `matches the outcome` or `not found`, unless one of these explains the gap:

    | `reading` | Evidence |
    |---|---|
    | `selective labels` | Fewer of `reference` are `labelled` at equal features, by enough to give the gap |
    | `biased feature` | `reference` is behind on `features` (a JSON list), which give half of the gap |

    It is fitted on the rows that taught the model, if those are known.

    Parameters
    ----------
    sample : Sample
        What `draw_sample` gave.
    regression : callable, optional
        From `rows` and `features` to an unfitted statsmodels logistic regression, which gives the odds ratio
        and decides nothing. `rows` has `label`, `attribute` (each in turn), and each feature and control with
        its missing values imputed. `features` is one matrix of all the features, which a formula can name.
        The default formula is `label ~ attribute + features`.
    learner : scikit-learn estimator, optional
        It predicts both the label and the group from the other columns in the cross-fitted test, which
        decides the `reading`. The default is boosted trees of depth 3.

    Returns
    -------
    DataFrame
        One row a group and its reference, with the adjusted `gap`, the `odds_ratio` and the `reading`.

    Examples
    --------
    >>> formula = "label ~ attribute + features + income:debt_ratio"
    >>> wb.label_effects(sample, lambda rows, features: smf.glm(formula, rows, family=Binomial()))
    """
    learner = default_learner() if learner is None else learner
    require_estimator(learner, "learner")
    rows = sample.training if sample.fitted_here else sample.rows
    records: list[dict[str, Any]] = []
    if sample.features and rows.has("label"):
        features = standardised(rows.fields[sample.features])
        for attribute in sample.params.groups:
            pairs = sample.pairs_of(attribute, rows)
            odds = group_effects(pairs, rows, "label", features, regression)
            records += filter(None, (_compared(sample, one, rows, odds.get(one), learner) for one in pairs))
    if not records:
        return sample.shareable("label_effects")
    table, trusted = pd.DataFrame(records), sample.truth == "outcome"
    table["p_adjusted"] = corrected(table["p_value"])
    found = (table["p_adjusted"] <= ALPHA) & table["large"]
    level = alpha_each(found.sum())
    table["reading"] = [
        _reading(record, level, trusted=trusted) if is_found else "not found"
        for record, is_found in zip(records, found, strict=True)
    ]
    table = table.assign(outcome_trusted=trusted, learner=name_of(learner))
    return sample.shareable("label_effects", most_significant_first(table))


def _reading(record: dict[str, Any], level: float, *, trusted: bool) -> str:
    """What a significant gap in the label means. `trusted` says that the outcome is known for everyone."""
    if record["screened"]:
        return "selective labels"
    if trusted and record.get("excess_p", 1) <= level:
        return "established" if record["odds_excess_p"] <= level else "consistent"
    in_outcome = trusted and record.get("outcome_low", 0) > 0
    if "features" in record and (in_outcome or not trusted):
        return "biased feature"
    return "matches the outcome" if in_outcome else "consistent"


def _compared(
    sample: Sample, pair: Pair, rows: Rows, odds: GroupEffect | None, learner: Any
) -> dict[str, Any]:
    """A pair's row of the table, which is empty if too few people have a counterpart."""
    params, (rows, _) = sample.params, pair.among(rows)
    # The label or outcome may be a control for decisions. Held equal here, it would hide any gap in itself.
    truths = {fold(params.label or ""), fold(params.outcome or "")}
    controls = [name for name in unprotected(params.controls, params) if fold(name) not in truths]
    held = rows.fields[list(dict.fromkeys([*sample.features, *controls]))]
    fit, others_held = at_equal_attributes(sample, pair, rows, held, learner)
    if (label := fit.difference(rows.fact("label"))) is None:
        return {}
    turned, sign = pair.worse_first(label.value, params.measured.sign), math.copysign(1, label.value)
    # This puts two rates in the order of the turned pair.
    order = 1 if turned == pair else -1

    def figures(found: Difference, prefix: str = "") -> dict[str, Any]:
        own, other = map(params.measured.favourable_rate, (found.rate, found.reference_rate)[::order])
        rates = {f"{prefix}rate": own, f"{prefix}reference_rate": other}
        return rates | found.times(sign).columns(f"{prefix}gap", prefix)

    record = turned._asdict() | figures(label) | {"p_value": label.p_value, "screened": False}
    record |= {"overlap": round(fit.overlap, 2), "others_held": others_held}
    record["large"] = sample.matters(label.value, max(label.rate, label.reference_rate))
    if odds:
        in_logs = odds.log_odds.times(sign).columns("odds_ratio", "odds_")
        record |= {name: np.exp(value) for name, value in in_logs.items()} | {"formula": odds.formula}

    labelled = rows.fact("label") != NOT_RECORDED
    if not labelled.all() and (screen := fit.difference(labelled.astype(int))):
        # At most, a stricter screen kept out only people who would have done badly (Lee's trimming bound).
        behind, ahead = (screen.rate, screen.reference_rate)[::order]
        enough = record["reference_rate"] * ahead <= (record["reference_rate"] - record["low"]) * behind
        size = screen.times(math.copysign(1, screen.value))
        record |= {"labelled": behind, "reference_labelled": ahead}
        record |= {"labelled_low": size.low, "labelled_high": size.high}
        record["screened"] = ahead < behind and screen.p_value <= ALPHA and enough

    # A label that is the decision itself cannot show what a feature misses.
    if record["large"] and label.p_value <= ALPHA and fold(params.label or "") != fold(params.decision or ""):
        for features in _disadvantaging_features(sample, turned, subset(rows, labelled)):
            rest, _ = at_equal_attributes(sample, pair, rows, held.drop(columns=features), learner)
            if (without := rest.difference(rows.fact("label"))) and sign * without.value <= record["gap"] / 2:
                record |= without.times(sign).columns("gap_without", "without_")
                record["features"] = json.dumps(features, ensure_ascii=False)
                record["cancels"] = abs(without.value) <= record["gap"] / 2
                break

    if rows.has("outcome") and (outcome := fit.difference(rows.fact("outcome"))):
        excess, in_odds = (_excess(label, outcome, by).times(sign) for by in (1, _gap_scale(label, outcome)))
        record |= figures(outcome, "outcome_") | excess.columns("excess", "excess_")
        record["excess_p"], record["odds_excess_p"] = (
            one.p_value if one.value > 0 else 1.0 for one in (excess, in_odds)
        )
    return record


def _disadvantaging_features(sample: Sample, pair: Pair, rows: Rows) -> list[list[str]]:
    """The feature that counts most against the group whose label is better, then the top two, and so on."""
    favourable, (behind, ahead) = sample.favourable(rows.fact("label")).astype(int), pair.sides(rows)
    alone = predicted_alone(rows.fields[sample.features], favourable, sample.params.seed)
    costs = alone[behind].mean() - alone[ahead].mean()
    names = costs[costs > 0].nlargest(_MOST_FEATURES).index.tolist()
    return [names[: at + 1] for at in range(len(names))]


def _excess(label: Difference, outcome: Difference, scale: float) -> Estimate:
    """The label's difference minus `scale` times the outcome's, on the same rows."""
    error = float(np.linalg.norm(label.influence - scale * outcome.influence))
    return Estimate(label.value - scale * outcome.value, error)


def _gap_scale(label: Difference, outcome: Difference) -> float:
    """How many points of the label's gap one real point of the outcome's would give.

    One real difference gives fewer points in an outcome that is nearly always positive, and smaller log-odds
    in one that is noisier. Scaling by how strongly each follows the features allows for both.
    """
    chances = [one.expected.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE) for one in (label, outcome)]
    variance, outcome_variance = (np.mean(chance * (1 - chance)) for chance in chances)
    spread, outcome_spread = (max(np.std(logit(chance)), _LEAST_SPREAD) for chance in chances)
    return float(variance / outcome_variance * max(1, spread / outcome_spread))
