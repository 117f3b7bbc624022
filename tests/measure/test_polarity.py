"""A decision and a label that are read opposite ways round are told, and clear nothing."""

import numpy as np
import pandas as pd
import pytest

import audit_lib
from tests.support import confusion_rows, visible_text, work_through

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
    for _ in range(20):
        boxes = {name: draws.multinomial(people, [0.12, 0.28, 0.18, 0.42]) for name in "ab"}
        assert not opposed(audit_lib.check(confusion_rows(**boxes), **KEYS))


def test_a_function_that_predicts_the_other_class_is_told_on_the_first_screen(tmp_path, monkeypatch):
    (tmp_path / "defaults.py").write_text("def predict(rows):\n    return (rows['x'] < 0).astype(int)\n")
    monkeypatch.syspath_prepend(tmp_path)
    draws = np.random.default_rng(0)
    people = pd.DataFrame({"g": ["a", "b"] * 300, "x": draws.normal(size=600)})
    people["default"] = (people["x"] + draws.normal(size=600) < 0).astype(int)
    keys = {"groups": "g", "features": "x", "label": "default", "label_positive": 0}
    worked = work_through(tmp_path, people, model="defaults:predict", **keys)
    first_screen = visible_text(worked.pages["05_write_findings"].split("<!-- contents -->")[0])
    assert "The decisions run against “default”" in first_screen
