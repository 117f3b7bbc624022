"""Which features make a gap: what permuting each one does, and whether the outcome supports its weight."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit, stdtrit

from audit_lib.data.counts import NOT_RECORDED
from audit_lib.data.keys import setting_for
from audit_lib.data.sample import Rows
from audit_lib.explain.estimates import Estimate, mean_of
from audit_lib.explain.learners import FEW_LEVELS, levels, may_be_code, predicted_alone
from audit_lib.explain.logistic import logistic_fit
from audit_lib.explain.sample import A_TENTH, FEWEST_ROWS, Pair, Sample, answers, learnable, subset
from audit_lib.measure.harms import ranked_failures
from audit_lib.measure.intervals import alpha_each, normal_quantile, share
from audit_lib.measure.variance import areas, better_than_a_guess
from audit_lib.model.model import Model
from audit_lib.model.reference import standardised
from audit_lib.model.refit import held_constant, refitter
from audit_lib.text import listed

_MOST_FEATURES, _MOST_RETRAINED, _REVEALS_P = 30, 8, 0.005
_ROLES = ("proxy", "unproven", "driver", "idle")
# These bound the rows that the model scores. A linear model refits so fast that it is given more refits.
_MOST_CALLS, _MOST_ROWS, _MOST_PERMUTATIONS = 200_000, 10_000, 5
_LINEAR_REFITS, _OTHER_REFITS, _MOST_REFIT_CALLS = 30, 10, 60_000

# A row of the table, which also holds its `pair`, its `features` and the confidence `level` asked of it.
Move = dict[str, Any]


def neutralise_proxies(sample: Sample, importance: pd.DataFrame) -> pd.DataFrame:
    """Permute each feature, retrain without it, and say whether it is a proxy, a driver or idle.

    It tests each attribute that leaks or exceeds a limit.
    Rows are turned so that the feature costs `group`. A `joint` row is for the features `in_joint`, together.

    | Columns | Say |
    |---|---|
    | `gap`, `gap_without` | The group's shortfall in favourable decisions, and with the feature permuted |
    | `move`, `share` | The narrowing, and that as a share of the gap |
    | `reveals` | The feature's own AUC for telling the two groups apart |
    | `chance` | How far the move varies when the model is refitted on resampled rows |
    | `drives` | It reveals the group, and the move is large, and beyond sampling error and `chance` |
    | `earned` | The share of its weight in the model that the outcome supports |
    | `role` | If it drives: `driver` (supported), `proxy` (not supported) or `unproven`. Otherwise `idle` |
    | `refitted_gap`, `retrained_gap`, `auc`, `retrained_auc` | The model refitted with it, and without it |
    | `because` | Retraining without it gives at least half of the move, significantly |

    Parameters
    ----------
    sample : Sample
        What `draw_sample` gave.
    importance : DataFrame
        The second table that `proxy_probe` gave.

    Returns
    -------
    DataFrame
        One row a feature and pair of groups: the selection `gap`, its `move`, and the feature's `role`.

    Examples
    --------
    >>> moves = wb.neutralise_proxies(sample, importance)
    """
    failing = ranked_failures(sample.audit, sample.params)["attribute"]
    attributes = {*importance.get("attribute", ()), *failing}
    pairs = [pair for pair in sample.pairs(sample.rows) if pair.attribute in attributes]
    if sample.model is None or not (sample.decides and pairs and sample.features):
        return sample.shareable("neutralised")
    revealed = {pair: _revealed(sample, pair) for pair in pairs}
    best = pd.concat(revealed.values()).groupby(level=0, sort=False)["reveals"].max()
    tried = best.nlargest(_MOST_FEATURES).index
    permuter, moves = _Permuter(sample, sample.model, len(tried)), []
    for pair in pairs:
        if {pair.group, pair.reference} <= set(sample.large_groups(permuter.rows.group(pair.attribute))):
            tests = sum(revealed[one]["sure"].sum() for one in pairs if one.attribute == pair.attribute)
            moves += permuter.moves(pair, revealed[pair].loc[tried], 1 - alpha_each(tests) / 2)
    if doubted := [move for move in moves if move["role"] in ("proxy", "unproven")]:
        with sample.attempt("Comparing a proxy's effect with refits of the model"):
            permuter.allow_for_refits(doubted)
    moves.sort(key=lambda move: (_ROLES.index(move["role"]), not move["sure"], -move["move"]))
    with sample.attempt("Retraining without each feature"):
        _add_retrained(sample, moves)
    records = [move | {"drives": move["role"] != "idle", "sampled": len(permuter.rows)} for move in moves]
    return sample.shareable("neutralised", records)


def _revealed(sample: Sample, pair: Pair) -> pd.DataFrame:
    """By feature, its own AUC for the pair, and whether that is `sure` to be better than a guess."""
    rows, member = pair.among(sample.rows)
    alone = predicted_alone(rows.fields[sample.features], member, sample.params.seed)
    found = [areas(alone[name].to_numpy(), member) for name in alone]
    sure = [better_than_a_guess(one) <= _REVEALS_P for one in found]
    return pd.DataFrame({"reveals": [one.value[0] for one in found], "sure": sure}, index=alone.columns)


def _narrowing(pair: Pair, rows: Rows, before: np.ndarray, after: np.ndarray) -> tuple[float, Estimate]:
    """The group's shortfall in favourable decisions before, and by how much that narrows."""
    (own, other), gain = pair.sides(rows), after - before
    return before[other].mean() - before[own].mean(), mean_of(gain[own]) - mean_of(gain[other])


def _refit_rows(sample: Sample) -> Rows:
    return learnable(sample.training if sample.training_data is None else sample.training_data, "label")


class _Permuter:
    """The model's decisions on the audited rows, as they are and with sets of features permuted together."""

    def __init__(self, sample: Sample, model: Model, features: int) -> None:
        self.sample, self.draws = sample, np.random.default_rng(sample.params.seed)
        self.rows = sample.audited.take(np.sort(self.draws.permutation(len(sample.audited))[:_MOST_ROWS]))
        times = int(np.clip(_MOST_CALLS // (max(len(self.rows), 1) * features), 1, _MOST_PERMUTATIONS))
        self.orders = [self.draws.permutation(len(self.rows)) for _ in range(times)]
        self.favoured, self.supported = cache(self._favoured), cache(_Support(sample, model).share)

    def moves(self, pair: Pair, revealed: pd.DataFrame, level: float) -> list[Move]:
        """Each feature alone; then, each way round, those that lean together and are not accounted for."""
        moves = [
            self._move(pair, (str(name),), auc, level, sure=sure) for name, auc, sure in revealed.itertuples()
        ]
        unexplained = [
            move
            for move in sorted(moves, key=lambda move: -move["move"])
            if move["sure"] and move["move"] > 0 and move["role"] != "driver" and not move["justified"]
        ]
        for group in (pair.group, pair.reference):
            if len(leaning := [move for move in unexplained if move["group"] == group]) > 1:
                features, auc = (
                    tuple(one["feature"] for one in leaning),
                    max(one["reveals"] for one in leaning),
                )
                moves.append(self._move(pair, features, auc, level, sure=True))
                for move in leaning:
                    move["in_joint"] = True
        return moves

    def _move(self, pair: Pair, features: tuple[str, ...], auc: float, level: float, *, sure: bool) -> Move:
        params, joint = self.sample.params, len(features) > 1
        before, after = self.favoured(frozenset()), self.favoured(frozenset(features))
        pair = pair.worse_first(_narrowing(pair, self.rows, before, after)[1].value, better=-1)
        gap, move = _narrowing(pair, self.rows, before, after)
        ratio, ratio_without = self._ratio(pair, before), self._ratio(pair, after)
        record = {"pair": pair, "features": features, "level": level, "sure": sure, **pair._asdict()}
        record |= {"feature": listed(features), "joint": joint, "in_joint": False, "reveals": auc}
        record |= {"gap": gap, "gap_without": gap - move.value, "share": move.value / gap if gap else np.nan}
        record |= {"ratio": ratio, "ratio_without": ratio_without, "role": "idle", "because": False}
        record["justified"] = None if joint else setting_for(features[0], params.justified)
        large = move.value >= params.limits.proxy_drives or ratio_without - ratio >= A_TENTH
        if sure and large and move.value > normal_quantile(level) * move.error:
            supported = self.supported(features)
            record |= supported.columns("earned", "earned_")
            record["role"] = _role(supported, level, states_group=auc > params.limits.proxy_present)
        return record | move.columns("move")

    def _ratio(self, pair: Pair, favoured: np.ndarray) -> float:
        """The ratio of the two rates of positive decisions, which is under 1 where the group is worse off."""
        measured = self.sample.params.measured
        rates = [measured.favourable_rate(favoured[side].mean()) for side in pair.sides(self.rows)]
        return float(share(*rates[:: measured.sign]))

    def allow_for_refits(self, moves: list[Move]) -> None:
        """Call a move idle if refits on resampled rows vary as much: it is an accident of training."""
        sample, stored = self.sample, self.rows.stored
        refit, training = refitter(sample.model, sample.params.seed), _refit_rows(sample)
        sets = list(dict.fromkeys(frozenset(move["features"]) for move in moves))
        orders = self.orders[: max(_MOST_REFIT_CALLS // (len(stored) * len(sets)), 1)]
        copies = pd.concat([stored, *(self._permuted(names, orders) for names in sets)], ignore_index=True)
        refits = _LINEAR_REFITS if hasattr(refit.final, "coef_") else _OTHER_REFITS
        resamples = (self.draws.integers(len(training), size=len(training)) for _ in range(refits))
        refitted = refit.resampled(training.stored, training.fact("label"), resamples, on=copies)
        scores = np.reshape(refitted, (refits, -1, len(stored)))
        # A refit's scores need not be on the model's scale, so each selects as many as the model does.
        negative = 1 - sample.params.measured.favourable_rate(self.favoured(frozenset()).mean())
        favoured = sample.favourable(scores >= np.quantile(scores[:, 0], negative, axis=1)[:, None, None])
        gains = favoured[:, 1:].reshape(refits, len(sets), len(orders), -1).mean(axis=2) - favoured[:, :1]
        for move in moves:
            gain = gains[:, sets.index(frozenset(move["features"]))]
            own, other = (gain[:, side].mean(axis=1) for side in move["pair"].sides(self.rows))
            move["chance"] = stdtrit(refits - 1, move["level"]) * np.std(own - other, ddof=1)
            if move["move"] <= move["chance"]:
                move["role"] = "idle"

    def _permuted(self, features: frozenset[str], orders: list[np.ndarray]) -> pd.DataFrame:
        """A copy of the rows for each order, with these features in that order."""
        stored, index = self.rows.stored, np.concatenate(orders)
        copies = pd.concat([stored] * len(orders), ignore_index=True)
        return copies.assign(**{name: stored[name].iloc[index].set_axis(copies.index) for name in features})

    def _favoured(self, features: frozenset[str]) -> np.ndarray:
        """Each person's share of favourable decisions over the permutations."""
        positive = self.sample.decide(self._permuted(features, self.orders if features else self.orders[:1]))
        return self.sample.favourable(positive).reshape(-1, len(self.rows)).mean(axis=0)


def _role(supported: Estimate, level: float, *, states_group: bool) -> str:
    """A feature that all but states the group cannot be told from it, so it needs the outcome's support."""
    if supported.value >= 0.5 and supported.low > 0:
        return "driver"
    unsupported = supported.value < 0.5 and supported.value + normal_quantile(level) * supported.error < 1
    return "proxy" if unsupported or states_group else "unproven"


def _add_retrained(sample: Sample, moves: list[Move]) -> None:
    """Refit without each of the first features that move a gap, and compare with a refit on all of them."""
    moving = (frozenset(move["features"]) for move in moves if move["sure"] and move["move"])
    if not (chosen := list(dict.fromkeys(moving))[:_MOST_RETRAINED]):
        return
    refit, training = refitter(sample.model, sample.params.seed), _refit_rows(sample)
    rows = sample.held_out if sample.training_data is None else sample.audited
    tie_break = np.random.default_rng(sample.params.seed).random(len(rows))

    def retrained(without: frozenset[str]) -> tuple[np.ndarray, float]:
        """Who is favoured where as many are selected as today, with ties broken at random; and the AUC."""
        scores = np.zeros(len(rows))
        if set(sample.inputs) - without:
            scores = refit.fit(training.stored, training.fact("label"), without=sorted(without))(rows.stored)
        positive = np.lexsort((tie_break, scores)).argsort() >= (rows.fact("decision") == 0).sum()
        auc = areas(scores, answers(rows, sample.truth or "label")).value[0]
        return sample.favourable(positive).astype(float), float(auc)

    (before, auc), refits = retrained(frozenset()), {without: retrained(without) for without in chosen}
    for move in moves:
        enough = min(side.sum() for side in move["pair"].sides(rows)) >= max(sample.params.min_count, 2)
        if enough and (without := frozenset(move["features"])) in refits:
            after, move["retrained_auc"] = refits[without]
            gap, narrowed = _narrowing(move["pair"], rows, before, after)
            move |= {"refitted_gap": gap, "retrained_gap": gap - narrowed.value, "auc": auc}
            move |= {"retrained_low": narrowed.low, "retrained_high": narrowed.high}
            move["because"] = narrowed.low > 0 and narrowed.value >= move["move"] / 2


class _Support:
    """Fits of the outcome on what some features add to the score, the groups, and the other features."""

    def __init__(self, sample: Sample, model: Model) -> None:
        # A flexible model has learnt its training rows' noise, which would pass for merit there.
        linear = sample.fitted_here and hasattr(model.estimator[-1], "coef_")
        rows = sample.rows if linear else sample.audited
        self.sample, self.model, self.rows = (
            sample,
            model,
            subset(rows, answers(rows, sample.truth) != NOT_RECORDED),
        )
        self.added = cache(self._added)

    def share(self, features: Sequence[str]) -> Estimate:
        """Their weight in the fit over that of the score as a whole.

        1 means that the model weighs them as the outcome does, and 0 that they say nothing about it.
        """
        rows, truth = self.rows, answers(self.rows, self.sample.truth)
        if np.bincount(truth, minlength=2).min() < FEWEST_ROWS:
            return Estimate(np.nan, np.nan)
        part, whole = np.sum([self.added(name) for name in features], axis=0), self._scaled(self._scores)
        if min(part.std(), whole.std()) < 1e-9:
            return Estimate(np.nan, np.nan)
        groups = standardised(rows.counts.groups[self.sample.params.groups].astype(object))
        others = [name for name in self.sample.features if name not in features]
        rest = [standardised(rows.fields[others]), (whole - part) / whole.std()] if others else []
        _, (weight, *_), (error, *_) = logistic_fit(truth, part / part.std(), groups, *rest)
        _, (overall, *_), (overall_error, *_) = logistic_fit(truth, whole / whole.std(), groups)
        # A score that says next to nothing of the outcome gives no unit, so its own scale is used.
        unit = part.std() * (overall / whole.std() if abs(overall) > 3 * overall_error else 1)
        return Estimate(weight / unit, error / abs(unit))

    @cached_property
    def _scores(self) -> np.ndarray:
        return self.model.score(self.rows.stored)

    def _scaled(self, scores: np.ndarray) -> np.ndarray:
        """Probabilities as log-odds, and any other score as it is."""
        inner = self._scores[(self._scores > 0) & (self._scores < 1)]
        if len(np.unique(inner)) < 2 or self._scores.min() < 0 or self._scores.max() > 1:
            return scores
        return logit(scores.clip(inner.min(), inner.max()))

    def _added(self, feature: str) -> np.ndarray:
        """What the feature adds to the score, on average over the rows with much the same value of it."""
        values, stored = self.rows.fields[feature], self.rows.stored
        typical = values.sort_values(kind="stable").index[values.count() // 2]
        without = self.model.score(held_constant(stored, stored[[feature]].iloc[[typical]]))
        added = pd.Series(self._scaled(self._scores) - self._scaled(without))
        level = levels(values, len(values) if may_be_code(values) else 2 * FEW_LEVELS)
        return added.groupby(level).transform("mean").to_numpy()
