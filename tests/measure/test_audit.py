import json

import numpy as np
import pandas as pd
import pytest

import audit_lib
from tests.support import confusion_rows, one, selection_rows

COUNTED = {"groups": "g", "decision": "p", "count": "n"}


def test_the_worked_example():
    audit = audit_lib.check(confusion_rows(M=(378, 72, 90, 360), F=(144, 96, 36, 324)), label="y", **COUNTED)
    assert [one(audit.rates, group=name, metric="ppv").value for name in "MF"] == [378 / 468, 0.8]
    gap = one(audit.gaps, metric="tpr")
    assert (gap.group, gap.reference, gap.difference, gap.status, gap.significant) == (
        "F",
        "M",
        -0.24,
        "fail",
        True,
    )
    impact = one(audit.impact, group="F")
    assert (impact.ratio, impact.status) == (pytest.approx(0.3 / 0.52), "critical")
    assert pd.isna(one(audit.gaps, metric="ppv").status)
    assert audit.verdict == "do_not_deploy"


@pytest.mark.parametrize(
    ("selected", "status"),
    [((4, 25), "pass"), ((399, 2500), "warning"), ((3, 25), "warning"), ((299, 2500), "critical")],
)
def test_a_ratio_exactly_on_a_limit_takes_the_milder_status(selected, status):
    audit = audit_lib.check(selection_rows(a=(5, 25), b=selected), min_count=25, **COUNTED)
    assert one(audit.impact, group="b").status == status


def test_a_gap_exactly_on_its_target_passes():
    # In floats, 0.8 - 0.7 is a little over 0.1.
    audit = audit_lib.check(selection_rows(a=(80, 100), b=(70, 100)), **COUNTED)
    assert (one(audit.gaps).status, one(audit.parity).status) == ("pass", "pass")


def test_a_small_fair_sample_is_not_cleared_and_a_large_one_is():
    verdicts = [
        audit_lib.check(selection_rows(a=(n, 2 * n), b=(n, 2 * n)), **COUNTED).verdict for n in (40, 4000)
    ]
    assert verdicts == ["cannot_say", "no_gap_found"]


def test_an_unconfirmed_breach_says_what_would_settle_it():
    gap = one(audit_lib.check(selection_rows(a=(30, 50), b=(24, 50)), **COUNTED).gaps)
    assert (gap.status, gap.significant) == ("fail", False)
    # 2 * (1.96 + 0.8416)^2 * 0.54 * 0.46 / 0.12^2 = 270.8 a group, of which 50 are there.
    assert gap.records_to_settle == 442


def test_rare_harms_are_judged_on_the_harmful_rate():
    audit = audit_lib.check(selection_rows(a=(40, 2000), b=(160, 2000)), adverse=True, **COUNTED)
    assert (one(audit.impact, group="b").ratio, one(audit.impact, group="b").status) == (
        pytest.approx(0.92 / 0.98),
        "pass",
    )
    assert (one(audit.harm_ratios, group="b").ratio, audit.verdict) == (4, "do_not_deploy")


def test_the_minimum_applies_to_each_denominator():
    table = confusion_rows(young=(340, 72, 50, 300), old=(26, 12, 4, 20))
    audit = audit_lib.check(table, label="y", min_count=50, **COUNTED)
    tpr = one(audit.rates, group="old", metric="tpr")
    assert (tpr.insufficient, round(tpr.low, 3), round(tpr.high, 3)) == (True, 0.525, 0.809)
    assert not one(audit.rates, group="old", metric="selection_rate").insufficient
    assert (one(audit.gaps, metric="tpr").status, one(audit.gaps, metric="tpr").significant) == (
        "insufficient",
        False,
    )
    assert one(audit.data_gaps, metric="tpr").records_needed == 20  # 82 * 38 / 62 is just over 50


def test_opposite_gaps_do_not_cancel_in_equalised_odds():
    audit = audit_lib.check(confusion_rows(a=(100, 0, 0, 100), b=(50, 50, 50, 50)), label="y", **COUNTED)
    assert one(audit.parity).equalised_odds_difference == 0.5


def test_a_gap_between_two_groups_either_side_of_the_reference_is_found():
    table = confusion_rows(
        mid=(3500, 1500, 1000, 4000), high=(1560, 440, 240, 1760), low=(1240, 760, 560, 1440)
    )
    audit = audit_lib.check(table, label="y", metrics="tpr", **COUNTED)
    assert set(audit.gaps["status"].dropna()) == {"pass"}
    assert audit.verdict == "do_not_deploy"


@pytest.mark.slow
def test_picking_the_highest_of_many_groups_is_allowed_for():
    draws, alarms = np.random.default_rng(0), 0
    for _ in range(60):
        table = selection_rows(**{f"g{i}": (draws.binomial(60, 0.4), 60) for i in range(20)})
        alarms += audit_lib.check(table, **COUNTED).impact["significant"].any()
    assert alarms <= 7  # the 99th percentile of 60 audits at 5%


def test_nobody_selected():
    result = audit_lib.check(selection_rows(a=(0, 40), b=(0, 40)), **COUNTED).to_dict()
    assert [rate["value"] for rate in result["rates"]] == [0, 0]
    assert result["gaps"][0]["difference"] == 0
    assert all(row["ratio"] is None and "nobody" in row["reason"] for row in result["impact"])
    json.dumps(result, allow_nan=False)


def test_an_undefined_rate_has_no_gap():
    frame = pd.DataFrame({"g": list("aabb"), "y": [1, 0, 0, 0], "p": [1, 0, 0, 0]})
    audit = audit_lib.check(frame, groups="g", label="y", decision="p")
    assert np.isnan(one(audit.rates, group="b", metric="tpr").value)
    assert np.isnan(one(audit.gaps, metric="tpr").difference)


def test_one_person_is_insufficient():
    rate = one(audit_lib.check(selection_rows(a=(20, 40), b=(1, 1)), **COUNTED).rates, group="b")
    assert (rate.insufficient, round(rate.low, 3), rate.high) == (True, 0.207, 1)


def test_unspecified_is_never_a_reference():
    audit = audit_lib.check(selection_rows(**{"": (900, 1000), "a": (50, 100), "b": (45, 90)}), **COUNTED)
    assert set(audit.gaps["reference"]) == set(audit.impact["reference"]) == {"a"}
    assert "fare better than the reference" in audit.warnings[0]
    assert audit.verdict == "cannot_say"


@pytest.mark.parametrize(("favoured", "other"), [("a", "z"), ("z", "a")])
def test_equally_large_groups_are_not_ordered_by_name(favoured, other):
    audit = audit_lib.check(selection_rows(**{favoured: (60, 100), other: (30, 100)}), **COUNTED)
    assert audit.references == {"g": favoured}


def test_a_wrong_reference_is_named():
    with pytest.raises(audit_lib.InputError, match="Did you mean 'Caucasian'"):
        audit_lib.check(
            selection_rows(Caucasian=(1, 2), Other=(1, 2)), reference={"g": "Caucasain"}, **COUNTED
        )


def test_repeated_rows_of_one_person_do_not_make_a_gap_significant():
    people = pd.DataFrame(
        {"who": range(120), "g": ["a", "b"] * 60, "p": [1, 1] * 24 + [1, 0] * 9 + [0, 0] * 27}
    )
    visits = people.loc[people.index.repeat(20)]
    unnamed = visits.rename(columns={"who": "patient_id"})
    naive, by_id, clustered, once = (
        audit_lib.check(frame, groups="g", decision="p", **keys)
        for frame, keys in (
            (unnamed, {}),
            (visits, {"id": "who"}),
            (visits, {"cluster": "who"}),
            (people, {}),
        )
    )
    assert one(naive.gaps).significant
    assert "cluster: patient_id" in naive.warnings[0]
    pd.testing.assert_frame_equal(by_id.gaps, clustered.gaps)
    assert not one(clustered.gaps).significant
    assert one(clustered.gaps).low == pytest.approx(one(once.gaps).low, abs=0.01)


def test_few_people_with_many_rows_are_insufficient():
    visits = pd.DataFrame({"who": np.arange(600) % 6, "g": ["a", "b"] * 300, "p": np.arange(600) % 5 == 0})
    assert audit_lib.check(visits, groups="g", decision="p", cluster="who").rates["insufficient"].all()


def test_a_label_known_only_for_the_selected_cannot_clear_a_model():
    frame = pd.DataFrame(
        {"g": ["a", "b"] * 6000, "p": [1, 1, 1, 1, 0, 0] * 2000, "y": [1, 1, 0, 0, None, None] * 2000}
    )
    audit = audit_lib.check(frame, groups="g", decision="p", label="y")
    assert one(audit.rates, group="a", metric="selection_rate").denominator == 6000
    assert "follow the decision" in audit.warnings[0]
    assert one(audit.gaps, metric="tpr").status == one(audit.parity).equalised_odds_status == "insufficient"
    assert audit.verdict == "cannot_say"


def test_binned_auc_is_within_its_stated_bound(binned_scores):
    from sklearn.metrics import roc_auc_score

    draws = np.random.default_rng(0)
    label = draws.random(8000) < 0.4
    frame = pd.DataFrame({"g": "a", "y": label, "s": draws.lognormal(label, 1.5)})
    audit = audit_lib.check(frame, groups="g", label="y", score="s", threshold=1)
    auc = one(audit.rates, metric="auc")
    assert 0 < abs(auc.value - roc_auc_score(label, frame["s"])) <= auc.binning_error
    assert one(audit.rates, metric="selection_rate").numerator == (frame["s"] >= 1).sum()


def test_propublica_tables(shared_data):
    keys = {"groups": "race", "label": "two_year_recid", "adverse": True}
    for decided in (
        {"score": "decile_score", "threshold": 5},
        {"decision": "score_text", "decision_positive": "Medium,High"},
    ):
        audit = audit_lib.check(shared_data / "compas.csv", **keys, **decided)
        tables = audit.confusion.set_index("group")[["tn", "fp", "fn", "tp"]]
        assert tables.loc["African-American"].tolist() == [990, 805, 532, 1369]
        assert tables.loc["Caucasian"].tolist() == [1139, 349, 461, 505]
        assert set(audit.data_gaps["group"]) == {"Asian", "Native American"}


@pytest.mark.parametrize(("edge", "young", "status"), [(26, (110, 190), "warning"), (25, (88, 149), "pass")])
def test_the_band_edge_flips_the_german_result(shared_data, edge, young, status):
    keys = {"groups": "age", "bands": {"age": [edge]}, "decision": "credit_risk", "decision_positive": 1}
    audit = audit_lib.check(shared_data / "german_with_header.csv", **keys)
    rate = one(audit.rates, group=f"under {edge}")
    assert ((rate.numerator, rate.denominator), one(audit.impact, group=f"under {edge}").status) == (
        young,
        status,
    )


@pytest.mark.parametrize(("metrics", "message"), [("auc", "needs a `score`"), ("tpr", "without a `label`")])
def test_a_metric_that_cannot_be_measured_is_refused(metrics, message):
    with pytest.raises(audit_lib.InputError, match=message):
        audit_lib.check(selection_rows(a=(5000, 10_000), b=(5000, 10_000)), metrics=metrics, **COUNTED)


def test_a_metric_with_a_target_is_judged():
    table = confusion_rows(a=(4000, 1000, 1000, 4000), b=(4400, 600, 1500, 3500))
    keys = COUNTED | {"label": "y", "metrics": ["tpr"]}
    assert audit_lib.check(table, **keys).verdict == "no_gap_found"
    assert audit_lib.check(table, targets={"ppv": 0.02}, **keys).verdict == "do_not_deploy"


def test_a_tightened_parity_limit_is_judged():
    table = selection_rows(a=(50_000, 100_000), b=(45_000, 100_000))
    audit = audit_lib.check(table, limits={"statistical_parity": 0.02}, **COUNTED)
    assert (one(audit.parity).status, audit.verdict) == ("fail", "do_not_deploy")


@pytest.mark.parametrize(("blank", "verdict"), [("p", "do_not_deploy"), ("y", "cannot_say")])
def test_a_group_lost_to_blanks_stops_a_clean_verdict(blank, verdict):
    table = confusion_rows(a=[9000] * 4, b=[9000] * 4, c=[100] * 4)
    table[blank] = table[blank].where(table["g"] != "c")
    audit = audit_lib.check(table, label="y", **COUNTED)
    assert (audit.verdict, "too little of g c" in audit.warnings[-1]) == (verdict, True)


def test_the_notebook_display_keeps_names_as_text():
    table = selection_rows(a=(60, 100), b=(30, 100)).rename(columns={"g": "<b>"})
    shown = audit_lib.check(table, groups="<b>", decision="p", count="n")._repr_html_()
    assert ("&lt;b&gt;" in shown, "<b>" in shown, "0.300" in shown) == (True, False, True)
