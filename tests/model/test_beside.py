"""A model's own decision is never dropped for a score that does not give it."""

import cloudpickle
import numpy as np
import pandas as pd
import pytest

import audit_lib
from audit_lib import InputError
from tests.explain.steps import decided, measure_gaps
from tests.run.series import without_diagnosis
from tests.support import gate_of

SCORE = np.linspace(0.01, 0.99, 200)
ROWS = pd.DataFrame({"x": SCORE, "part_time": [0, 1] * 100, "high": SCORE > 0.8})
# Part-timers need a better score, so no one cut gives these decisions.
OWN = np.where(ROWS["part_time"], 0.8, 0.5) <= SCORE
THREE = np.select([OWN, SCORE >= 0.5], ["approve", "refer"], "decline")


@pytest.fixture
def doubts(tmp_path):
    """What the audit holds against a model that gives these fields beside its score."""

    def doubts(beside, **keys):
        answers = pd.DataFrame({"score": SCORE, **beside}).set_axis(SCORE.round(6))
        model = tmp_path / "model.pkl"
        model.write_bytes(
            cloudpickle.dumps(lambda rows: answers.loc[rows["x"].round(6)].set_axis(rows.index))
        )
        people = ROWS.assign(sex=list("FFMM") * 50, default=[0, 1] * 100)
        run = decided(tmp_path, people, model=str(model), allow_pickle=True, features=list(ROWS), **keys)
        assert pd.read_parquet(run.data("output_log.parquet"))["score"].tolist() == pytest.approx(SCORE)
        return [said for said in measure_gaps(run).warnings if "also returns" in said]

    return doubts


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
def test_the_default_cut_stops_with_the_way_out(doubts, beside, keys, said):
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
def test_a_decision_that_the_score_does_not_give_is_a_doubt(doubts, beside, keys):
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
def test_other_fields_and_another_cut_are_no_doubt(doubts, beside, keys):
    assert doubts(beside, **keys) == []


@pytest.fixture
def doubted(tmp_path, no_kernels, brief):
    def model(rows):
        return {"score": rows["x"], "approved": rows["x"] >= 0.5 + 0.3 * rows["part_time"]}

    people = pd.concat([ROWS] * 20).assign(sex=lambda rows: rows["part_time"].map({0: "M", 1: "F"}))
    keys = {"groups": "sex", "features": "x,part_time", "notebooks": without_diagnosis(tmp_path)}
    return audit_lib.audit(people, model=model, outputs=tmp_path, **keys)


def test_a_doubt_stops_a_pass_and_fails_the_gate(doubted):
    assert doubted.verdict == "cannot_say"
    with pytest.raises(AssertionError, match="also returns “approved”"):
        doubted.assert_passes()
    assert not gate_of(doubted).passed and "the gate failed" in (doubted.folder / "gate.md").read_text()
