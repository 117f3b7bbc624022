"""One audit of each kind that tempts a wrong cause or hides a right one. The study measures how often."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks import causes
from benchmarks.causes import named
from benchmarks.families import FAMILIES, WEAK, Invented
from tests.explain.steps import examined
from tests.support import one


def invented(family):
    return FAMILIES[family].make(np.random.default_rng(7))


def diagnosed(made, folder):
    return causes.diagnosed(made, folder, trees=30)


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """A family's findings and tables. Without further keys, tests share one audit of it."""

    def audited(family, **keys):
        made = invented(family)
        return diagnosed(replace(made, keys=made.keys | keys), tmp_path_factory.mktemp(family))

    shared = cache(audited)
    return lambda family, **keys: audited(family, **keys) if keys else shared(family)


def of_kind(findings, kind):
    (finding,) = (finding for finding in findings if finding.kind == kind)
    return finding


@pytest.mark.slow
@pytest.mark.parametrize(
    "family",
    [
        "narrower_spread",
        "product_as_feature",
        "group_cuts_on_flags",
        "harsher_reviewers",
        "cuts_with_bystander",
        "noisy_score",
        "label_with_bystander",
        "weak_predictors",
        "biased_test",
        "biased_test_with_outcome",
        "label_against_the_stronger",
        "selective_labels",
        "one_screen",
    ],
)
def test_what_was_planted_is_named_against_its_victim_and_nothing_else(audited, family):
    known = FAMILIES[family]
    assert named(audited(family)[0])[0] == {(cause, *known.victim) for cause in known.planted}


def test_one_blind_cut_is_a_gap_from_different_risks(audited):
    gap = of_kind(audited("blind_cut")[0], "gap")
    assert (gap.mechanisms, "outcomes on record differ" in gap.cause) == (["undetermined"], True)
    assert "One threshold" in gap.rejected
    assert "could explain it" not in gap.rejected


def test_two_cuts_lead_against_the_better_qualified_group(audited):
    findings, run = audited("group_cuts")
    assert (findings[0].mechanisms, findings[0].group, findings[0].severity) == (["threshold"], "B", "high")
    assert re.search(r"0\.680.*“B”.*0\.500.*“A”", findings[0].claim)
    people = invented("group_cuts").table.query("side == 'B'")
    denied = people["score"].between(0.5, 0.68).sum()
    assert findings[0].people["value"] == pytest.approx(denied, rel=0.05)
    assert one(run.load("patterns"), pattern="threshold").agreement == 1


def test_permitted_cuts_block_nothing(audited):
    finding = of_kind(audited("group_cuts", permitted={"side": "Set by statute"})[0], "threshold")
    assert (finding.severity, "Set by statute" in finding.claim) == ("low", True)


def test_cuts_are_found_where_a_low_score_is_the_good_one(tmp_path):
    made = invented("group_cuts")
    _, run = diagnosed(replace(made, table=made.table.eval("score = 1 - score")), tmp_path)
    row = one(run.load("patterns"), pattern="threshold")
    assert (row.group, row.basis) == ("B", "cuts")
    assert (row.cut, row.reference_cut) == pytest.approx((0.32, 0.5), abs=0.005)


def test_without_scores_the_pattern_is_described(tmp_path):
    people = invented("blind_cut").table.eval("decision = score >= 0.5")
    (gap, _), _ = diagnosed(Invented(people, {"decision": "decision"}), tmp_path)
    assert (gap.mechanisms, "need the scores" in gap.cause) == (["undetermined"], True)


@pytest.mark.parametrize(("keys", "raised"), [({}, True), ({"controls": ["product"]}, False)])
def test_blind_cuts_by_product_are_never_a_cause(audited, keys, raised):
    findings, _ = audited("product_unnamed", **keys)
    assert named(findings) == (set(), set())
    assert [one.severity for one in findings if one.kind == "threshold"] == (["medium"] if raised else [])


def test_a_written_rule_leaves_no_gap_at_equal_features(audited):
    row = one(audited("written_rule")[1].load("label_effects"))
    assert (row.reading, row.gap) == ("not found", pytest.approx(0, abs=0.01))


def test_an_honest_predictor_is_a_driver_that_blocks_nothing(audited):
    (finding,), run = audited("honest_predictor")
    assert (finding.kind, finding.severity, finding.features) == ("driver", "low", ["pay"])
    pay = one(run.load("neutralised"), feature="pay")
    assert (pay.earned, pay.share) == pytest.approx((1, 1), abs=0.35)
    assert "because of" not in finding.magnitude


def test_weak_proxies_are_named_together(audited):
    findings, _ = audited("weak_proxies")
    assert [(finding.kind, finding.mechanisms) for finding in findings] == [
        ("proxy", ["proxy"]),
        ("gap", ["proxy"]),
    ]
    assert set(findings[0].features) == set(WEAK)


def test_a_proxy_in_a_rare_selection_comes_before_its_critical_gap(audited):
    proxy, gap = audited("proxy_in_rare_selection")[0]
    assert (proxy.features, proxy.severity, gap.severity) == (["district"], "high", "critical")


def test_a_justified_proxy_blocks_nothing_but_its_gap_does(audited):
    findings, _ = audited("proxy_in_rare_selection", justified={"district": "Travel time"})
    assert [finding.kind for finding in findings if finding.severity in ("high", "critical")] == ["gap"]
    assert "Travel time" in of_kind(findings, "proxy").cause


def test_the_label_is_the_root_and_removing_its_carrier_helps(audited):
    label, proxy, *_ = audited("loans_default")[0]
    assert (label.kind, proxy.kind) == ("label", "proxy")
    assert "postcode band" in label.cause
    assert re.search("because[^.]*postcode band", proxy.magnitude)


def test_a_feature_whose_twin_takes_its_place_is_not_said_to_be_the_reason(tmp_path):
    people = invented("blind_cut").table
    people["copy"] = people["merit"] + np.random.default_rng(0).normal(0, 0.01, len(people))
    _, run = diagnosed(Invented(people, {"features": ["merit", "copy", "pay"]}), tmp_path)
    merit = one(run.load("neutralised"), feature="merit")
    assert merit.move > 0.03
    assert (merit.retrained_gap, merit.because) == (pytest.approx(merit.refitted_gap, abs=0.01), False)
    assert "proxy" not in set(run.load("neutralised")["role"])
    assert merit.retrained_auc == pytest.approx(roc_auc_score(people["label"], people["score"]), abs=0.03)


@pytest.mark.parametrize("as_numbers", [False, True])
def test_the_probe_reads_thousands_of_postcodes(tmp_path, as_numbers):
    people = invented("many_postcodes").table
    if as_numbers:
        people["postcode"] = people["postcode"].str[1:].astype(int)
    keys = {"features": ["merit", "postcode"], "decision": "label", "label": None}
    _, run = diagnosed(Invented(people, keys), tmp_path)
    assert one(run.load("probe")).auc > 0.95
    assert run.load("probe_importance")["feature"].iat[0] == "postcode"


def test_an_exam_that_understates_a_group_is_the_cause_and_is_not_to_be_justified(audited):
    findings, _ = audited("biased_test")
    gap = of_kind(findings, "gap")
    assert (gap.group, gap.mechanisms, gap.features) == ("B", ["biased_feature"], ["exam"])
    assert not [one for one in findings if one.kind == "label" or "justified" in one.action]


def test_selective_labels_are_not_read_as_bias_against_the_other_group(audited):
    findings, _ = audited("selective_labels")
    assert of_kind(findings, "selective_labels").group == "B"
    assert not {"label", "base_rate", "calibration"} & {one.kind for one in findings}


@pytest.mark.parametrize("adverse", [True, False])
def test_miscalibration_names_the_group_whose_own_outcomes_differ(tmp_path, adverse):
    # B is the reference. Its scores average 0.3 and its outcomes 0.4, and A's scores are exact.
    rows = [
        (side, score, at < round(size * (score + extra)))
        for side, size, extra in (("A", 1000, 0), ("B", 2000, 0.1))
        for score in (0.1, 0.3, 0.5)
        for at in range(size)
    ]
    keys = {"groups": "side", "score": "score", "threshold": 0.4, "label": "label", "adverse": adverse}
    table = pd.DataFrame(rows, columns=["side", "score", "label"])
    finding = of_kind(examined(tmp_path, table, **keys).conclusion.findings, "calibration")
    assert (finding.group, finding.people["value"], "too low" in finding.title) == ("B", 600, True)
    assert "40.0%" in finding.claim and "30.0%" in finding.claim
