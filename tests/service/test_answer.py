from fractions import Fraction

import pytest
from statsmodels.stats.proportion import confint_proportions_2indep

from tests.service.client import needs_extra
from tests.service.tables import decisions, selecting

pytestmark = [needs_extra, pytest.mark.xdist_group("service")]

BOTH = {"protected_features": ["gender", "age_band"]}


@pytest.fixture
def answered(service, data):
    return lambda frame, **keys: service.evaluate_rows(data, frame, **keys)


def named(rows, group):
    return next(row for row in rows if row["group"] == group)


def newcombe(*counts):
    return pytest.approx(confint_proportions_2indep(*counts, method="newcomb"))


def crossed(low, high):
    """Each attribute is level by itself, while its cells select `low` or `high` of 200."""
    cells = {("female", "65+"): low, ("female", "young"): high, ("male", "65+"): high, ("male", "young"): low}
    return decisions({cell: (k // 2, k // 2, 100 - k // 2, 100 - k // 2) for cell, k in cells.items()})


def test_figures_and_intervals(answered):
    result = answered(decisions({("female", "a"): (60, 34, 40, 66), ("male", "a"): (68, 32, 32, 68)}))
    women, [gender] = named(result["groups"], "female"), result["features"]
    assert (women["feature"], women["count"], women["favourable"]) == ("gender", 200, 94)
    assert (women["dir"], women["spd"], women["status"]) == (0.94, 0.03, "pass")
    assert (women["spd_low"], women["spd_high"]) == newcombe(100, 200, 94, 200)
    assert (gender["spd_low"], gender["spd_high"]) == newcombe(100, 200, 94, 200)
    assert (gender["eod"], gender["eod_metric"]) == (0.08, "tpr")
    assert (gender["eod_low"], gender["eod_high"]) == newcombe(68, 100, 60, 100)
    assert result["overall_pass"] is True


@pytest.mark.parametrize(("low", "status", "passes"), [(78, "warning", True), (58, "critical", False)])
def test_an_intersection_fails_only_when_critical(answered, low, status, passes):
    result = answered(crossed(low, 100), **BOTH)
    cell = named(result["intersectional"], "female+65+")
    assert (cell["features"], cell["dir"], cell["status"]) == (["gender", "age_band"], low / 100, status)
    assert result["overall_pass"] is passes


def test_intersections_can_be_left_out(answered):
    result = answered(crossed(58, 100), intersectional=False, **BOTH)
    assert (result["intersectional"], result["overall_pass"]) == ([], True)


def test_unequal_errors_fail_at_equal_selection_and_name_who_loses(answered):
    result = answered(decisions({("female", "a"): (120, 80, 80, 120), ("male", "a"): (80, 20, 20, 80)}))
    assert {row["status"] for row in result["groups"]} == {"pass"}
    assert result["overall_pass"] is False
    found = {row["measure"]: (row["group"], row["value"]) for row in result["breaches"]}
    assert found == {"tpr_gap": ("female", 0.2), "fpr_gap": ("male", 0.2)}
    assert all(row["low"] < row["value"] < row["high"] for row in result["breaches"])


def test_a_rare_harm_fails_although_the_impact_ratio_passes(answered):
    result = answered(selecting(16, men=4), adverse=True)
    women = named(result["groups"], "female")
    assert (women["favourable"], women["spd"], women["status"]) == (184, 0.06, "pass")
    assert women["dir"] == pytest.approx(184 / 196)
    assert [(row["measure"], row["value"]) for row in result["breaches"]] == [("harm_ratio", 4)]


@pytest.mark.parametrize(
    "cells",
    [
        {("female", "a"): (5, 5, 5, 5), ("male", "a"): (5, 5, 5, 5)},
        {("female", "a"): (5, 5, 5, 5), ("male", "a"): (50, 50, 50, 50)},
        {("male", "a"): (50, 50, 50, 50)},
        {("", "a"): (50, 50, 50, 50), ("male", "a"): (50, 50, 50, 50)},
        {("", "a"): (50, 50, 50, 50)},
        {("female", "a"): (0, 0, 50, 50), ("male", "a"): (0, 0, 50, 50)},
    ],
)
def test_nothing_to_compare_is_not_a_pass(answered, cells):
    result = answered(decisions(cells))
    assert (result["overall_pass"], result["not_evaluated"]) == (False, ["gender"])
    assert result["reason"].startswith("Nothing could be evaluated")


def test_a_pass_names_the_attribute_that_it_could_not_evaluate(answered):
    result = answered(selecting(100), **BOTH)
    assert result["overall_pass"] is True
    assert "Not evaluated: age_band" in result["reason"]


def test_hidden_counts_are_null(answered):
    result = answered(selecting(8), hide_counts_under=11)
    women = named(result["groups"], "female")
    assert [women[key] for key in ("count", "favourable", "dir", "spd", "spd_low")] == [None] * 5
    assert (women["status"], result["overall_pass"]) == ("critical", False)


@pytest.mark.parametrize(
    ("groups", "adverse"),
    [
        ([(16, 24), (20, 20), (14, 15)], False),
        ([(15, 25), (20, 20)], False),
        ([(30, 10), (35, 5), (33, 7)], False),
        ([(8, 32), (10, 30)], True),
        ([(7, 33), (9, 31), (8, 32)], True),
    ],
)
def test_overall_pass_follows_the_rule_in_exact_arithmetic(answered, groups, adverse):
    frame = decisions({(f"g{at}", "a"): (yes, 0, 0, no) for at, (yes, no) in enumerate(groups)})
    selected = [Fraction(yes, yes + no) for yes, no in groups if yes + no >= 30]
    good = [1 - rate if adverse else rate for rate in selected]
    expected = (
        len(good) > 1
        and min(good) >= Fraction(4, 5) * max(good) > 0
        and max(good) - min(good) <= Fraction(1, 10)
        and (not adverse or max(selected) <= Fraction(5, 4) * min(selected))
    )
    assert answered(frame, label_column=None, adverse=adverse)["overall_pass"] is expected


@pytest.mark.parametrize(("women", "passes"), [(80, True), (78, False)])
def test_a_value_on_the_limit_passes(answered, women, passes):
    assert answered(selecting(women))["overall_pass"] is passes


def test_positive_values_and_thresholds_give_the_same_answer(answered):
    frame = selecting(50)
    words = frame.assign(
        prediction=frame["prediction"].map({1: "hire", 0: "reject"}),
        outcome=frame["outcome"].map({1: "good", 0: "bad"}),
    )
    scores = frame.assign(prediction=frame["prediction"] * 0.5 + 0.2)
    expected = answered(frame)["breaches"]
    assert answered(words, decision_positive="hire", label_positive=["good"])["breaches"] == expected
    assert answered(scores, threshold=0.7)["breaches"] == expected


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"model": "os:getcwd"}, "Unknown parameter 'model'"),
        ({"filter": "age > 1"}, "Unknown parameter 'filter'"),
        ({"log": "other.csv"}, "Unknown parameter 'log'"),
        ({"advers": True}, "Did you mean 'adverse'"),
        ({"protected_features": []}, "'protected_features'"),
        ({"protected_features": ["a", "A"]}, "'protected_features': a column is named twice"),
        ({"model_id": None}, "'model_id' is missing"),
        ({"threshold": 0.5, "decision_positive": "yes"}, "either threshold or decision_positive"),
    ],
)
def test_a_bad_request_is_refused_in_its_own_words(service, data, keys, words):
    answer = service.evaluate((data / "fair.csv").as_uri(), **keys)
    assert answer.status_code == 422 and words in answer.json()["detail"]


def test_a_small_group_has_counts_and_no_point_estimate(answered):
    cells = {("female", "a"): (3, 3, 7, 7), ("male", "a"): (50, 50, 50, 50)}
    women = named(answered(decisions(cells))["groups"], "female")
    assert [women[key] for key in ("count", "status", "dir", "spd")] == [20, "insufficient", None, None]


def selected(**groups):
    """Rows from group=(selected, of), with no label to speak of."""
    return decisions({(name, "a"): (k, 0, 0, n - k) for name, (k, n) in groups.items()})


@pytest.mark.parametrize(
    "groups",
    [
        pytest.param({"a": (0, 500), "b": (0, 500), "": (300, 300)}, id="only the undisclosed differ"),
        pytest.param({"a": (600, 1000), "b": (600, 1000), "t": (0, 25), "u": (0, 25)}, id="small groups"),
        pytest.param({"a": (1980, 2000), "b": (1840, 2000)}, id="rare refusals"),
    ],
)
def test_what_would_tempt_a_false_pass_fails(answered, groups):
    assert answered(selected(**groups), label_column=None)["overall_pass"] is False


def test_a_gap_against_those_who_did_not_disclose_their_group_passes_and_is_marked(answered):
    result = answered(
        selected(a=(600, 1000), b=(600, 1000), **{"Prefer not to say": (30, 300)}), label_column=None
    )
    assert result["overall_pass"] is True
    assert [row["non_answer"] for row in result["groups"]] == [False, False, True]
