import re

from tests.report.records.runs import gap, make_run, people, report, selected

KEYS = {"groups": "sex", "decision": "hired"}


def test_a_failing_ratio_shows_its_evidence_and_points_to_its_finding(tmp_path):
    finding = gap("sex", mechanisms=["proxy"])
    page = report(make_run(tmp_path, selected(f=(12, 40), m=(48, 80), x=(1, 5)), [finding], **KEYS))
    for words in (
        "29 CFR 1607.4(D)",
        "0.500",
        "critical",
        "exact p = 0.003",
        "8 to pass",
        "recommendations for finding 1",
    ):
        assert words in page
    assert "Another 1 had too few" in page and "0.333" not in page


def test_a_ratio_that_is_not_significant_says_so(tmp_path):
    page = report(make_run(tmp_path, selected(f=(15, 40), m=(20, 40)), **KEYS))
    assert "not statistically significant" in page and "makes it pass" in page


def test_a_pass_needs_no_remedy(tmp_path):
    page = report(make_run(tmp_path, selected(f=(40, 250), m=(50, 250)), **KEYS))
    assert "The one impact ratio passes" in page and "recommendations for" not in page


def test_strata_are_put_in_words(tmp_path):
    cells = [("m", "a", 1, 160), ("m", "a", 0, 40), ("m", "b", 1, 10), ("m", "b", 0, 40)]
    cells += [("f", "a", 1, 40), ("f", "a", 0, 10), ("f", "b", 1, 36), ("f", "b", 0, 144)]
    page = report(make_run(tmp_path, people("sex job hired", *cells), **KEYS, strata="job"))
    assert re.search("f and m[^.]*vanishes", page) and "a proxy" in page


def test_rounding_never_puts_a_breach_on_its_limit(tmp_path):
    page = report(make_run(tmp_path, selected(f=(1999, 5000), m=(2500, 5000)), **KEYS))
    assert ">0.7996 <small>" in page and "10.020, over the limit" in page
