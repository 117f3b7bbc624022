"""What a repair may cost, in selection and in AUC."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import roc_auc_score

from audit_lib import workbook as wb
from tests.explain.steps import aimed, sampled
from tests.support import one


class AsGiven(ClassifierMixin, BaseEstimator):
    """A candidate whose score is its only feature."""

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict_proba(self, X):
        return np.c_[1 - np.asarray(X)[:, 0], np.asarray(X)[:, 0]]


def tried(folder, people, **keys):
    """The verdict on deciding by the column `new`."""
    sample = sampled(folder, people, label="paid", features="new", sample_rows=len(people), **keys)
    _, verdicts = wb.try_repairs(sample, aimed(sample, "sex", "f", "m"), pd.DataFrame(), {"New": AsGiven()})
    return one(verdicts, repair="New")


def selecting(share):
    """That share is selected, with a gap against women. `at` runs from 0 to 1 in each sex."""
    people = pd.DataFrame({"sex": ["f", "m"] * 10_000, "at": np.arange(20_000) // 2 / 10_000})
    gap = min(share, 1 - share) * np.where(people["sex"] == "f", -0.5, 0.5)
    return people.assign(chosen=1 * (people["at"] < share + gap))


@pytest.mark.parametrize(
    ("before", "after", "kept"),
    [(0.5, 0.515, True), (0.5, 0.53, False), (0.09, 0.06, False), (0.05, 0.06, False), (0.95, 0.94, False)],
)
def test_selection_stays_within_two_points_and_a_tenth(tmp_path, before, after, kept):
    people = selecting(before).eval(f"new = 1.0 * (at < {after})").eval("paid = new")
    verdict = tried(tmp_path, people, decision="chosen")
    assert verdict.selection_change == pytest.approx(after - before, abs=0.002)
    assert (verdict.result != "too costly") == kept


@pytest.mark.parametrize(("today", "nearest"), [(0.34, 0.3), (0.36, 0.4)])
def test_no_other_threshold_selects_nearer_to_today(tmp_path, today, nearest):
    people = selecting(today).eval("new = 1 - (at * 10) // 1 / 10").eval("paid = 1 * (at < 0.3)")
    verdict = tried(tmp_path, people, decision="chosen")
    assert verdict.selection_change == pytest.approx(nearest - today, abs=0.008)


def test_a_loss_of_auc_that_is_inside_the_limit_only_by_luck_does_not_work(tmp_path):
    """Today's score marks women down. The new one does not, but is noisier."""
    merit, noise, more = np.random.default_rng(0).normal(size=(3, 12_000))
    people = pd.DataFrame({"sex": ["f", "m"] * 6000, "paid": 1 * (merit + noise > 0)})
    people = people.assign(old=(merit - 0.4 * (people["sex"] == "f")).round(1), new=expit(merit + 0.5 * more))
    # Two thirds of the 30% that are held out give the figures.
    resamples = (people.sample(2400, replace=True, random_state=seed) for seed in range(150))
    losses = [
        roc_auc_score(own["paid"], own["old"]) - roc_auc_score(own["paid"], own["new"]) for own in resamples
    ]
    keys, error = {"score": "old", "threshold": 0, "metrics": "selection_rate"}, np.std(losses)
    loss = -tried(tmp_path, people, **keys).performance_change
    assert loss == pytest.approx(np.mean(losses), abs=2 * error)
    # The one-sided 95% bound is 1.645 standard errors away, give or take 15% for the resampling.
    limits = [{"performance_loss": float(loss + 1.645 * error * times)} for times in (0.85, 1.15)]
    assert [tried(tmp_path, people, **keys, limits=own).result for own in limits] == ["helps", "works"]
