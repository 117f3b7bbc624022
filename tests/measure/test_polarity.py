"""The same facts, coded the opposite way, give the same conclusion or a message that names the cause."""

import runpy

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import skops.io
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import audit_lib
from tests.explain.steps import examined
from tests.report.records.runs import make_run
from tests.report.records.test_nyc_ll144 import categories
from tests.support import confusion_rows, facts_of, one, visible_text, work_through

pytestmark = pytest.mark.usefixtures("small_forest")
KEYS = {"groups": "g", "decision": "p", "label": "y", "count": "n"}
# Four in five of those who do not default are approved, and one in five of those who do.
APPROVED_AND_DEFAULT = confusion_rows(a=(400, 1600, 3200, 800), b=(400, 1600, 3200, 800))


def opposed(audit):
    return [warning for warning in audit.warnings if "wrong way round" in warning]


def test_a_label_of_the_harm_beside_a_favourable_decision_clears_nothing():
    audit = audit_lib.check(APPROVED_AND_DEFAULT, **KEYS)
    assert audit.verdict == "cannot_say"
    (warning,) = opposed(audit)
    assert "“y”" in warning
    assert "`label_positive`" in warning


@pytest.mark.parametrize("mended", [{"label_positive": 0}, {"decision_positive": 0, "adverse": True}])
def test_either_way_out_clears_it(mended):
    audit = audit_lib.check(APPROVED_AND_DEFAULT, **KEYS | mended)
    assert (audit.verdict, audit.warnings) == ("no_gap_found", ())


def test_a_trusted_outcome_is_checked_too():
    table = APPROVED_AND_DEFAULT.assign(truth=lambda rows: rows["y"], y=lambda rows: 1 - rows["y"])
    (warning,) = opposed(audit_lib.check(table, **KEYS, outcome="truth"))
    assert "`outcome_positive`" in warning


def test_a_rare_flag_is_checked_by_its_odds():
    table = confusion_rows(a=(5, 4995, 100, 4900), b=(5, 4995, 100, 4900))
    assert opposed(audit_lib.check(table, **KEYS))


def test_favouring_the_less_qualified_group_is_a_gap_and_no_reversal():
    # Over both groups, 340 of 1,000 positives are selected and 660 of 1,000 negatives. Within each, more are.
    table = confusion_rows(a=(90, 10, 650, 250), b=(250, 650, 10, 90)).assign(h="x")
    audit = audit_lib.check(table, **KEYS | {"groups": ["g", "h"]})
    assert (audit.verdict, opposed(audit)) == ("do_not_deploy", [])


@pytest.mark.parametrize("people", [60, 600, 6_000_000])
def test_a_useless_model_is_not_a_reversed_one(people):
    draws = np.random.default_rng(people)
    for _ in range(10):
        boxes = {name: draws.multinomial(people, [0.12, 0.28, 0.18, 0.42]) for name in "ab"}
        assert not opposed(audit_lib.check(confusion_rows(**boxes), **KEYS))


def test_a_function_that_predicts_the_other_class_is_told_on_the_first_screen(tmp_path, monkeypatch):
    (tmp_path / "defaults.py").write_text("def predict(rows):\n    return (rows['x'] < 0).astype(int)\n")
    monkeypatch.syspath_prepend(tmp_path)
    draws = np.random.default_rng(0)
    people = pd.DataFrame({"g": ["a", "b"] * 300, "x": draws.normal(size=600)})
    people["default"] = (people["x"] + draws.normal(size=600) < 0).astype(int)
    keys = {"groups": "g", "features": "x", "label": "default", "label_positive": 0, "decision_positive": 1}
    worked = work_through(tmp_path, people, model="defaults:predict", **keys)
    first_screen = visible_text(worked.pages["05_write_findings"].split("<!-- contents -->")[0])
    assert "The decisions run against “default”" in first_screen


def test_a_classifier_of_the_other_class_beside_logged_decisions_names_the_way_out(tmp_path):
    people = borrowers().assign(approved=lambda rows: rows["good"] > 0.5)
    skops.io.dump(
        LogisticRegression().fit(people[["good"]], ~people["approved"]), path := tmp_path / "m.skops"
    )
    worked = work_through(tmp_path, people, groups="g", decision="approved", model=str(path))
    assert "opposite of the logged" in visible_text(worked.pages["05_write_findings"])


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ({"tiers": ["high", "medium", "low"]}, True),
        ({"tiers": ["high", "medium", "low"], "label_positive": 0}, False),
        ({"tiers": ["low", "medium", "high"], "label_positive": 0}, True),
    ],
)
def test_tiers_are_checked_too(keys, told):
    defaults = {"high": 600, "medium": 300, "low": 100}
    rows = [(g, tier, y, k if y else 1000 - k) for g in "ab" for tier, k in defaults.items() for y in (0, 1)]
    audit = audit_lib.check(pd.DataFrame(rows, columns=["g", "p", "y", "n"]), **KEYS | keys)
    assert (bool(opposed(audit)), audit.verdict) == (told, "cannot_say" if told else "no_gap_found")


def borrowers():
    """The score ranks women worse, and they need a better one."""
    draws = np.random.default_rng(1)
    women, merit = draws.random(4000) < 0.5, draws.normal(size=4000)
    good = expit(merit + draws.normal(size=4000) * np.where(women, 1.5, 0.3))
    repaid = draws.random(4000) < expit(2 * merit)
    table = {"g": np.where(women, "F", "M"), "good": good, "risk": 1 - good, "repaid": repaid}
    return pd.DataFrame(table).assign(approved=good > np.where(women, 0.7, 0.5))


def test_a_risk_beside_approvals_ranks_as_its_opposite_does():
    people = borrowers()
    keys = {"groups": "g", "decision": "approved", "label": "repaid"}
    for score in ("good", "risk"):
        audit = audit_lib.check(people, score=score, **keys)
        for group, own in people.groupby("g"):
            found = one(audit.rates, group=group, metric="auc")["value"]
            assert found == pytest.approx(roc_auc_score(own["repaid"], own["good"]))
        assert any("minus “risk”" in warning for warning in audit.warnings) == (score == "risk")


def test_a_scoring_rate_counts_the_low_risks(tmp_path):
    people = borrowers().rename(columns={"g": "sex"}).assign(race=["White", "Asian"] * 2000)
    people["risk"] += 0.2 * (people["sex"] == "F")
    keys = {"groups": ["sex", "race"], "decision": "approved", "score": "risk", "frameworks": ["nyc_ll144"]}
    below = (people["risk"] < people["risk"].median()).groupby(people["sex"]).sum()
    rates = categories(make_run(tmp_path, people, **keys), "sex", "scoring_rates")
    assert rates["below_median"].dropna().loc[["F", "M"]].tolist() == below.tolist()


@pytest.mark.slow
@pytest.mark.parametrize(("function", "cut"), [("risk", "< 0.4"), ("good", ">= 0.6"), ("points", ">= 630")])
def test_a_function_is_tested_at_the_cut_and_in_the_direction_of_the_logged_decisions(
    tmp_path, function, cut
):
    (path := tmp_path / "scorer.py").write_text(
        "good = lambda rows: 0.9 * rows['x'] + 0.05 * (rows['g'] == 'M')\n"
        "risk = lambda rows: 1 - good(rows)\n"
        "points = lambda rows: 300 + 550 * good(rows)\n"
    )
    people = pd.DataFrame({"g": ["F", "M"] * 1500, "x": np.random.default_rng(0).random(3000)})
    people["score"] = runpy.run_path(str(path))[function](people)
    people["approved"] = people.eval(f"score {cut}")
    keys = {"groups": "g", "features": "x,g", "decision": "approved", "score": "score"}
    worked = examined(tmp_path, people, model=f"{path}:{function}", **keys)
    assert facts_of(worked.run, "sample")["model_agreement"] == 1
    assert (worked.kinds["direct_use"].group, worked.conclusion.verdict) == ("F", "do_not_deploy")


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ({"decision": "isRejected"}, True),
        ({"stages": ["not_rejected", "isRejected"]}, True),
        ({"decision": "isRejected", "adverse": True}, False),
        ({"decision": "isRejected", "decision_positive": 0}, False),
        ({"decision": "not_rejected"}, False),
    ],
)
def test_a_rejection_that_is_taken_as_favourable_is_told(keys, told):
    table = pd.DataFrame({"g": ["a", "b"] * 60, "isRejected": [0, 0, 1] * 40, "not_rejected": [0, 1, 1] * 40})
    warnings = audit_lib.check(table, groups="g", **keys).warnings
    assert any("is named like a refusal" in warning for warning in warnings) == told


def test_one_cut_on_a_risk_approves_the_safest(tmp_path, small_forest):
    people = borrowers()
    worked = work_through(
        tmp_path, people, brief=True, groups="g", decision="approved", label="repaid", score="risk"
    )
    assert (worked.kinds["gap"].mechanisms, worked.kinds["ranking"].group) == (["threshold"], "F")
    repaired = cloudpickle.loads(worked.run.data("repaired_model.pkl").read_bytes())
    approved = repaired.predict(people) == 1
    assert people["risk"][approved].max() < people["risk"][~approved].min()
    assert approved.mean() == pytest.approx(people["approved"].mean(), abs=0.03)


@pytest.mark.parametrize("after_a_rejection", [None, 0, 1])
def test_stages_that_record_rejections_are_refused_with_the_way_out(after_a_rejection):
    rows = [
        (sex, first, second, people)
        for sex, late in (("F", 80), ("M", 10))
        for first, second, people in ((1, after_a_rejection, 1000), (0, 1, late), (0, 0, 2000 - late))
    ]
    table = pd.DataFrame(rows, columns=["g", "screen", "check", "n"])
    keys = {"groups": "g", "stages": ["screen", "check"], "count": "n"}
    with pytest.raises(audit_lib.InputError, match="If the columns record rejections"):
        audit_lib.check(table, adverse=True, **keys)
    if after_a_rejection != 0:
        audit = audit_lib.check(table, decision_positive=0, **keys)
        assert one(audit.rates, group="F", segment="check")["value"] == 1920 / 2000
        assert audit.verdict == "do_not_deploy"


@pytest.mark.slow
def test_those_who_are_overcharged_lead_and_those_who_pay_more_are_told(tmp_path):
    """Men cost 150 more and are priced at cost. Women are priced 60 above it."""
    draws = np.random.default_rng(0)
    women = np.arange(3000) % 2 == 0
    cost = 1000 + 150 * ~women + draws.normal(0, 200, 3000)
    price = cost + 60 * women + draws.normal(0, 60, 3000)
    people = pd.DataFrame({"sex": np.where(women, "women", "men"), "cost": cost, "price": price})
    worked = work_through(tmp_path, people, groups="sex", amount="price", actual="cost", adverse=True)
    assert (worked.kinds["gap"].group, worked.kinds["gap"].metric) == ("women", "mean_error")
    assert "exceeded for men" in worked.conclusion.summary
