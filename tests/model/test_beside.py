"""A model's own decision is never dropped for a score that does not give it."""

import numpy as np
import pandas as pd
import pytest

from audit_lib import InputError
from audit_lib.model.answers import Scorer
from tests.explain.steps import examined
from tests.support import Params, gate_of

SCORE = np.linspace(0.01, 0.99, 200)
ROWS = pd.DataFrame({"x": SCORE, "part_time": [0, 1] * 100, "high": SCORE > 0.8})
# Part-timers need a better score, so no one cut gives these decisions.
OWN = np.where(ROWS["part_time"], 0.8, 0.5) <= SCORE
THREE = np.select([OWN, SCORE >= 0.5], ["approve", "refer"], "decline")


def doubts(beside, **keys):
    scorer = Scorer(lambda rows: pd.DataFrame({"score": SCORE, **beside}), "m", Params(**keys))
    assert scorer(ROWS).tolist() == SCORE.tolist()
    return list(scorer.doubts)


@pytest.mark.parametrize(
    ("beside", "keys", "said"),
    [
        ({"decision": OWN}, {}, "No threshold gives it"),
        ({"decision": np.where(OWN, "approve", "decline")}, {}, "No threshold gives it"),
        ({"decision": np.where(SCORE > 0.7, "approve", "decline")}, {}, "Give its threshold as `threshold`"),
        ({"decision": THREE}, {}, "No threshold gives it"),
        ({"prediction": 1 * (SCORE > 0.5)}, {"label": "default", "label_positive": 0}, "is low where"),
    ],
)
def test_the_default_cut_stops_with_the_way_out(beside, keys, said):
    with pytest.raises(InputError, match=said):
        doubts(beside, **keys)


@pytest.mark.parametrize(
    ("beside", "keys"),
    [
        ({"decision": OWN}, {"threshold": 0.5}),
        ({"decision": SCORE < 0.5}, {"threshold": 0.5}),
        ({"approved": OWN}, {}),
        ({"approved": OWN & (np.arange(200) % 5 == 0)}, {}),
        ({"approved": np.where(OWN, "yes", None)}, {}),
        ({"action": THREE}, {}),
        ({"approved": SCORE < 0.5}, {}),
        ({"zusage": OWN}, {}),
        ({"outcome": np.where(OWN, "approve", "decline")}, {"top_share": 0.3}),
    ],
)
def test_a_decision_that_the_score_does_not_give_is_a_doubt(beside, keys):
    (doubt,) = doubts(beside, **keys)
    assert f"“{next(iter(beside))}”" in doubt


@pytest.mark.parametrize(
    ("beside", "keys"),
    [
        ({"decision": np.where(SCORE >= 0.5, "approve", "decline")}, {}),
        ({"approved": SCORE >= 0.5, "status": "ok", "id": range(200)}, {}),
        ({"decision": SCORE >= 0.5}, {"threshold": 0.7}),
        ({"approved": SCORE < 0.5}, {"adverse": True}),
        ({"cached": [True, False] * 100, "label": "credit model"}, {}),
        (ROWS.to_dict("list"), {}),
        ({"well_paid": SCORE + np.sin(np.arange(200)) / 3 > 0.5}, {}),
        ({"band": pd.cut(SCORE, 3, labels=list("abc")), "top_fifth": SCORE > 0.6}, {}),
        ({"status": np.where(SCORE >= 0.5, "approved", ["debt", "income"] * 100)}, {}),
        ({"decision": np.select([SCORE >= 0.8, SCORE >= 0.5], ["best rate", "approve"], "decline")}, {}),
    ],
)
def test_other_fields_and_another_cut_are_no_doubt(beside, keys):
    assert doubts(beside, **keys) == []


def test_a_doubt_stops_a_pass_and_fails_the_gate(tmp_path):
    (path := tmp_path / "two.py").write_text(
        "def predict(rows):\n"
        "    return {'score': rows['x'], 'approved': rows['x'] >= 0.5 + 0.3 * rows['part_time']}\n"
    )
    people = pd.concat([ROWS] * 20).assign(sex=lambda rows: rows["part_time"].map({0: "M", 1: "F"}))
    worked = examined(tmp_path, people, groups="sex", features="x,part_time", model=f"{path}:predict")
    assert worked.conclusion.verdict == "cannot_say"
    assert "also returns “approved”" in " ".join(gate_of(worked.run).reasons)
