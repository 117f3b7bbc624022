import json

import numpy as np
import pandas as pd
import pytest

import audit_lib
from tests.support import one


def scored(rows=3000, seed=0):
    draws = np.random.default_rng(seed)
    group = draws.choice(["a", "b", "c"], rows, p=[0.6, 0.3, 0.1])
    score = draws.beta(2, np.where(group == "b", 3, 2))
    return pd.DataFrame({"g": group, "s": score, "y": (draws.random(rows) < score).astype(int)})


KEYS = {"groups": ["g"], "score": "s", "label": "y", "threshold": 0.45}


@pytest.mark.parametrize("adverse", [False, True])
def test_each_cut_is_what_pandas_gives_there(adverse):
    people = scored()
    checked = audit_lib.check(people, **KEYS, adverse=adverse)
    assert checked.thresholds["threshold"].nunique() == 40
    for cut, rows in checked.thresholds.set_index("group").groupby("threshold"):
        selected = people["s"] >= cut
        rate = selected.groupby(people["g"]).mean()
        tpr = selected[people["y"] == 1].groupby(people["g"]).mean()
        favoured = 1 - rate if adverse else rate
        assert dict(rows["selection_rate"]) == pytest.approx(dict(rate))
        assert dict(rows["ratio"]) == pytest.approx(dict(favoured / favoured.max()))
        assert dict(rows["tpr_gap"]) == pytest.approx(dict(tpr - tpr["a"]))
    today = one(checked.thresholds, today=True, group="b")
    assert (today.threshold, today.ratio) == pytest.approx((0.45, one(checked.impact, group="b").ratio))
    assert len(json.loads(json.dumps(checked.to_dict(), allow_nan=False))["thresholds"]) == 120


def test_binned_scores_are_cut_at_the_edges_of_their_bins(binned_scores):
    people = scored(20_000)
    for row in audit_lib.check(people, **KEYS).thresholds.query("group == 'a'").itertuples():
        assert row.selection_rate == pytest.approx((people.query("g == 'a'")["s"] >= row.threshold).mean())


def test_today_is_marked_only_where_one_cut_gives_the_decisions():
    people = scored().eval("blind = s >= 0.3").eval("two = s >= 0.3 + 0.2 * (g == 'b')", engine="python")
    keys = {"groups": ["g"], "score": "s"}
    blind = audit_lib.check(people, **keys, decision="blind").thresholds
    assert one(blind, today=True, group="a").threshold == people.query("blind")["s"].min()
    assert not audit_lib.check(people, **keys, decision="two").thresholds["today"].any()
    assert audit_lib.check(people, groups=["g"], decision="two").thresholds.empty


@pytest.mark.parametrize("seed", range(4))
def test_neighbouring_cuts_give_away_no_small_count(seed):
    people = scored(2500, seed)
    table = audit_lib.check(people, **KEYS, hide_counts_under=11).thresholds
    cuts = table["threshold"].unique()
    assert len(cuts) > 1
    between = people.groupby(["g", "y", np.searchsorted(cuts, people["s"], side="right")]).size()
    assert between.min() >= 11
