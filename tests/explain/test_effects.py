import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from audit_lib.data.numbers import matching_threshold
from audit_lib.explain.effects import Effect, auc_effect, keeps_performance, keeps_selection
from audit_lib.report.plots.causes import frontier, plot_frontier
from tests.support import Params


def test_a_change_in_auc_is_scikit_learns_and_its_error_is_how_far_it_varies():
    draws, found = np.random.default_rng(0), []
    for _ in range(200):
        merit, noise, more = draws.normal(size=(3, 400))
        truth, before, after = (merit + noise > 0).astype(int), merit.round(1), merit + 0.5 * more
        found.append(auc_effect(before, after, truth))
    assert found[-1].change == pytest.approx(roc_auc_score(truth, after) - roc_auc_score(truth, before))
    spread = np.std([one.change for one in found])
    assert np.mean([one.error for one in found]) == pytest.approx(spread, rel=0.15)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 9), min_size=1, max_size=40), st.floats(0, 1))
def test_no_other_cut_selects_nearer_to_today(scores, selected):
    scores = np.array(scores, dtype=float)
    misses = [
        abs((scores >= cut).mean() - selected) for cut in (matching_threshold(scores, selected), *scores)
    ]
    assert misses[0] == pytest.approx(min(misses))


@pytest.mark.parametrize(
    ("before", "after", "kept"),
    [(0.5, 0.515, True), (0.5, 0.53, False), (0.09, 0.008, False), (0.05, 0.06, False), (0.95, 0.94, False)],
)
def test_selection_stays_within_two_points_and_a_tenth(before, after, kept):
    assert keeps_selection(Effect(before, after, 0)) == kept


def test_a_loss_that_is_inside_the_limit_only_by_luck_is_not_kept():
    assert keeps_performance(Effect(0.8, 0.795, 0.001), 0.01)
    assert not keeps_performance(Effect(0.8, 0.795, 0.004), 0.01)


def test_the_frontier_leaves_out_what_another_beats_on_both():
    points = pd.DataFrame({"ratio": [0.7, 0.8, 0.75, 0.95, 1.3], "auc": [0.82, 0.81, 0.80, 0.7, 0.69]})
    assert frontier(points)["ratio"].tolist() == [0.7, 0.8, 0.95]


def test_a_hopeless_candidate_does_not_squeeze_the_frontier():
    tried = pd.DataFrame({"repair": ["Near", "Far"], "ratio": [0.85, 1.0], "auc": [0.785, 0.55]})
    tried = tried.assign(ratio_change=tried["ratio"] - 0.7, performance_change=tried["auc"] - 0.8, pick=None)
    tried = tried.assign(group="B", reference="A", truth="label", result="too costly", attribute_aware=False)
    plot = plot_frontier(tried.assign(caught=0.5, caught_change=0), Params(data="synthetic", label="paid"))
    low, high = plot.axes[0].get_ylim()
    assert 0.78 < low < 0.785 and 0.8 < high < 0.805
    assert "Below the picture: 1 candidate, with AUC down to 0.550." in plot.note
