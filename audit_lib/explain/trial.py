"""Try the candidates, rank them on the choosing rows, judge them on the confirming rows, and save one."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from audit_lib.errors import InputError
from audit_lib.explain.candidates import candidates_of, default_candidates, require_repairs
from audit_lib.explain.diagnosis import rows_of
from audit_lib.explain.effects import (
    NOT_ENOUGH,
    UNKNOWN,
    Effects,
    Reaudit,
    earlier_cost,
    keeps_performance,
    keeps_selection,
    reaudit,
    result_of,
    trusted_gaps,
)
from audit_lib.explain.number_effects import effects_of, level_of, nears_residual_limit, reaudit_numbers
from audit_lib.explain.repairs import are_probabilities
from audit_lib.explain.sample import FEWEST_ROWS, Sample
from audit_lib.explain.search import BY_GROUP, CONTROL, Candidate, Focus, Search, Untried
from audit_lib.measure.intervals import share
from audit_lib.model.load import write_pickle
from audit_lib.model.refit import RepairedModel, RepairedRegressor
from audit_lib.model.scoring import DEFAULT_THRESHOLD
from audit_lib.privacy.protect import without_hidden_ratios
from audit_lib.progress import ticking

MODEL_FILE, RECIPE_FILE = "repaired_model.pkl", "repair_recipe.json"
_PROGRESS_SECONDS, _LEAKS_ALONE = 10, 0.60
_PREFERENCE = {"drop": 1, "mask": 1, "retrain": 1, "penalise": 3, BY_GROUP: 4}


class Trial:
    """One candidate: what the `choosing` rows showed, and what the `confirmed` ones did."""

    def __init__(self, candidate: Candidate, search: Search, today: Callable[..., Reaudit]) -> None:
        self.candidate, self.search = candidate, search
        self.choosing = effects_of(search, candidate.scores, confirming=False)
        self.confirmed = effects_of(search, candidate.scores, confirming=True)
        # The gaps at equal controls are slow to estimate, so only decisions that pass the rest get them.
        for adjusted in (False, True) if search.params.measured.binary else (True,):
            self.today, self.audit = today(adjusted=adjusted), self.confirmed.audit(adjusted=adjusted)
            self.result, self.remark = result_of(
                self.confirmed, self.today, self.audit, treats=self.treats_cause
            )
            if self.result != "works" or not search.params.controls:
                break
        if candidate.family == CONTROL:
            self.result = "control"
            self.remark = "It is today’s model fitted again, to show what the refit alone changes."
        elif self.result == "works" and nears_residual_limit(search, candidate):
            self.result = "helps"
            self.remark = "It narrows the gap, but the adjusted gap may exceed its limit in a full audit."

    @property
    def threshold(self) -> float:
        return self.search.threshold(self.candidate.scores)

    @property
    def treats_cause(self) -> bool:
        focus, without = self.search.focus, set(self.candidate.without)
        return self.candidate.family not in (CONTROL, BY_GROUP) and {
            "label_bias": self.candidate.learns_from == "outcome",
            "direct_use": set(self.search.forbidden) <= without,
            "proxy": bool(focus.proxies) and set(focus.proxies) <= without,
            "threshold": True,
        }.get(focus.cause, False)

    @property
    def allowed(self) -> bool:
        """Whether it could be adopted: it decides on no attribute that is not permitted."""
        if self.candidate.family == BY_GROUP:
            return bool(self.search.sample.permitted(self.search.focus.attribute))
        return self.candidate.family != CONTROL and set(self.search.forbidden) <= set(self.candidate.without)

    @property
    def gain(self) -> float:
        """How far it narrows the gap on the choosing rows."""
        harm = self.choosing.measures.get(self.choosing.harm, UNKNOWN)
        return float(np.nan_to_num(abs(harm.before) - abs(harm.after)))

    @property
    def gain_for_cost(self) -> float:
        """The gain for each unit of cost on the choosing rows, counting the limit as spent already."""
        return self.gain / (_loss(self.choosing) + self.search.params.limits.performance_loss + 1e-9)

    def rank(self) -> tuple[int, float]:
        """From the choosing rows alone. Those that treat the cause keep the search's order."""
        if self.treats_cause:
            return 0, 0
        affordable = keeps_performance(self.choosing.performance, self.search.params.limits.performance_loss)
        return (1, -self.gain) if self.gain > 0 and affordable else (2, -self.gain_for_cost)

    def preference(self) -> int:
        """No proxy is named for amounts or places, so of their repairs that work the plainest leads."""
        if self.treats_cause or self.search.params.measured.binary:
            return 0
        return _PREFERENCE.get(self.candidate.family, 2)


def _loss(effects: Effects) -> float:
    return max(-effects.performance.change, 0.0) if effects.performance else 0.0


def try_repairs(
    sample: Sample,
    focus: Focus | None,
    probe_importance: pd.DataFrame,
    candidates: Mapping[str, Any] | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Fit every candidate on the same rows, and judge each by the same rules on others.

    Parameters
    ----------
    sample : Sample
        What `draw_sample` gave.
    focus : Focus or None
        What `repair_focus` gave. With None, nothing is tried.
    probe_importance : DataFrame
        The second table that `proxy_probe` gave.
    candidates : dict, optional
        From a name to a repair, which is an unfitted scikit-learn estimator to train on the same features;
        fairlearn's `GridSearch`, `ExponentiatedGradient` or `ThresholdOptimizer`, in which an estimator of
        None stands for the audited model; or `Drop`, `RetrainOnOutcome`, `Penalise`, `Reweight`,
        `Regularise`, `OneThreshold` or `ShiftGroups`. The default is the dict in notebook 04.

    Returns
    -------
    repairs : DataFrame
        Each candidate's effects, one row a measure.
    verdicts : DataFrame
        One row a candidate, with its `result`. The one with a `pick` is saved under the run's `data/`.

    Examples
    --------
    >>> candidates["Forest"] = RandomForestClassifier(min_samples_leaf=20)
    >>> repairs, verdicts = wb.try_repairs(sample, focus, importance, candidates)
    """
    require_repairs(candidates or {}, sample)
    if focus is None:
        return sample.shareable("repairs"), sample.shareable("repair_verdicts")
    trials, untried = trials_of(
        Search(sample, focus, _leaking(probe_importance, focus.attribute)), candidates
    )
    pick, picked = pick_among(trials)
    best_first = [*filter(None, [picked]), *sorted(trials, key=Trial.rank)]
    finalists = {trial.candidate.entry: trial for trial in reversed(best_first)}
    about = {name: getattr(focus, name) or None for name in ("attribute", "group", "reference", "cause")}
    effects, verdicts = [], []
    for trial in trials:
        named = about | {"repair": trial.candidate.name}
        effects += [named | row for row in _effects(trial)]
        verdicts.append(named | _verdict(trial) | {"finalist": trial in finalists.values()})
        if trial is picked:
            effects += [named | row for row in trial.confirmed.changes()]
            verdicts[-1] |= {"pick": pick, "saved": f"data/{_save(trial)}"}
    nothing = dict.fromkeys(("attribute_aware", "treats_cause", "finalist"), False) | {"result": "not tried"}
    verdicts += [about | nothing | {"repair": one.name, "remark": one.reason} for one in untried]
    repairs = sample.shareable("repairs", effects)
    return repairs, sample.shareable(
        "repair_verdicts", without_hidden_ratios(pd.DataFrame(verdicts), repairs)
    )


def _leaking(importance: pd.DataFrame, attribute: str) -> list[str]:
    """Up to four features: those with a quarter of the top one's importance, or that leak by themselves."""
    rows = rows_of(importance, attribute=attribute)
    top = max((row.importance for row in rows), default=0)
    return [row.feature for row in rows if row.importance >= min(top, top / 4) or row.alone >= _LEAKS_ALONE][
        :4
    ]


def trials_of(search: Search, repairs: Mapping[str, Any] | None = None) -> tuple[list[Trial], list[Untried]]:
    """In the order of `repairs`, after the control."""
    repairs, params = default_candidates(search) if repairs is None else repairs, search.params
    fewest = max(params.min_count, 2 if params.measured.binary else FEWEST_ROWS)
    if min(side[~search.choosing].sum() for side in (search.own, search.other)) < fewest:
        needs = f"It needs at least {fewest} confirming rows in both groups."
        return [], [Untried("The search", f"{needs} Give more rows, or raise `sample_rows`.")]

    @cache
    def today(*, adjusted: bool) -> Reaudit:
        rows = search.confirming_rows
        return (
            reaudit(rows, params, adjusted=adjusted)
            if params.measured.binary
            else reaudit_numbers(rows, params)
        )

    trials: list[Trial] = []
    untried: list[Untried] = []

    def tick(seconds: float) -> None:
        # A kernel passes its first stderr to the terminal as well as to the cell.
        print(f"      {len(trials)} repairs tried in {seconds:.0f} s", file=sys.__stderr__, flush=True)

    with ticking(tick, every=_PROGRESS_SECONDS):
        for found in candidates_of(search, repairs):
            if isinstance(found, Untried):
                untried.append(found)
            else:
                trials.append(Trial(found, search, today))
    return sorted(trials, key=lambda trial: ["", *repairs].index(trial.candidate.entry)), untried


def pick_among(trials: list[Trial]) -> tuple[str, Trial | None]:
    """The first that works, which is only a `stopgap` if it leaves a named cause. Or else the nearest."""
    ranked = [trial for trial in sorted(trials, key=Trial.rank) if trial.allowed]
    preferred = sorted(ranked, key=Trial.preference)
    for trial in preferred:
        if trial.result == "works":
            return "recommended" if trial.treats_cause or not trial.search.focus.cause else "stopgap", trial
    for trial in preferred:
        # Amounts or places whose cost is unknown cannot work, but can meet every other test.
        seen = trial.confirmed
        uncosted = not seen.params.measured.binary and seen.performance is None and trial.result == "helps"
        if uncosted and not (trial.audit.failing or seen.doubt(trial.today, trial.audit)):
            return "trade-off", trial
    for trial in ranked:
        affordable = keeps_performance(
            trial.confirmed.performance, trial.search.params.limits.performance_loss
        )
        if affordable and trial.result in (NOT_ENOUGH, "helps", "shifts harm"):
            return "trade-off", trial
    narrowing = [
        trial
        for trial in ranked
        if trial.treats_cause or trial.result in ("helps", "too costly", "shifts harm")
        if keeps_selection(trial.confirmed.selection)
    ]
    return "trade-off", max(narrowing, key=lambda one: (one.treats_cause, one.gain_for_cost), default=None)


def _effects(trial: Trial) -> Iterator[dict[str, Any]]:
    for name, effect in trial.confirmed.measures.items():
        yield {"measure": name} | effect.columns()
    for (attribute, group), effect in trial.confirmed.losers.items():
        who = {"attribute": attribute, "group": group, "reference": None}
        yield who | {"measure": "other_favourable"} | effect.columns()


def _verdict(trial: Trial) -> dict[str, Any]:
    seen, search = trial.confirmed, trial.search
    performance = seen.performance or UNKNOWN
    verdict = {
        "attribute_aware": trial.candidate.attribute_aware,
        "result": trial.result,
        "verdict": trial.audit.verdict,
        "breaches": len(trusted_gaps(trial.audit.failing, search)),
        "remark": trial.remark,
        "performance_change": performance.change,
        "treats_cause": trial.treats_cause,
        "family": trial.candidate.family,
        "harm": seen.harm,
        "truth": search.truth,
        "earlier_cost": earlier_cost(search.sample),
    }
    if not search.params.measured.binary:
        return verdict
    caught = seen.rate("tpr", search.truth) or UNKNOWN
    own, other = seen.measures["group_favourable"], seen.measures["reference_favourable"]
    before, after = share([own.before, own.after], [other.before, other.after])
    return verdict | {
        "selection_change": seen.selection.change,
        "auc": performance.after,
        "caught": caught.after,
        "caught_change": caught.change,
        "ratio": after,
        "ratio_change": after - before,
    }


def _save(trial: Trial) -> str:
    """Write the recipe and, where it can be kept, the model. Returns the name of the one to adopt."""
    candidate, focus, sample = trial.candidate, trial.search.focus, trial.search.sample
    threshold = sample.threshold if 0 < sample.threshold < 1 else DEFAULT_THRESHOLD
    recipe: dict[str, Any] = {
        "repair": candidate.name,
        "inputs": candidate.inputs,
        "without": candidate.without,
        "attribute": focus.attribute,
        "group": focus.group,
        "reference": focus.reference,
    }
    shift, floor = level_of(trial.search, candidate.scores)
    if binary := sample.params.measured.binary:
        selected = trial.search.held.fact("decision").mean()
        recipe |= {"selection_rate": selected, "cut": trial.threshold, "model_threshold": threshold}
    else:
        recipe |= {"shift": shift, "floor": floor if np.isfinite(floor) else None}
    sample.data(RECIPE_FILE).write_text(
        json.dumps(recipe | candidate.recipe, indent=2) + "\n", encoding="utf-8"
    )
    sample.data(MODEL_FILE).unlink(missing_ok=True)
    # A remote model's caller may hold credentials.
    if candidate.scorer is None or (sample.model and sample.model.read_version):
        return RECIPE_FILE
    earlier, inputs = sample.model and sample.model.estimator, np.array(candidate.inputs, dtype=object)
    history = (
        sample.model.types if sample.model else {},
        (*getattr(earlier, "repairs", ()), candidate.name),
        (*getattr(earlier, "estimates", ()), *[focus.attribute] * (candidate.family == "penalise")),
        _loss(trial.confirmed),
    )
    model: RepairedModel | RepairedRegressor
    if binary:
        low, high = candidate.scores.min(), candidate.scores.max()
        low, high = (0, 1) if are_probabilities(candidate.scores) else (2 * low - high, 2 * high - low)
        model = RepairedModel(candidate.scorer, inputs, (low, trial.threshold, high), threshold, *history)
    else:
        model = RepairedRegressor(candidate.scorer, inputs, shift, floor, *history)
    try:
        write_pickle(model, sample.data(MODEL_FILE))
    except InputError:
        return RECIPE_FILE
    return MODEL_FILE
