import re

import pandas as pd
import pytest

import audit_lib
from audit_lib import workbook as wb
from tests.findings.reports import concluded
from tests.support import confusion_rows, selection_rows


def test_cells_that_echo_a_gap_are_one_finding():
    table = pd.concat(selection_rows(a=(600, 1000), b=(400, 1000)).assign(h=f"site {i}") for i in range(10))
    (finding,) = concluded(table, groups="g,h").findings
    assert (finding.id, finding.group, finding.severity, finding.mechanisms) == (
        "gap-g",
        "b",
        "high",
        ["undetermined"],
    )
    assert len(finding.echoes) >= 10


def test_harm_only_in_an_intersection_is_its_own_finding():
    halves = [
        selection_rows(a=(600, 1000), b=(400, 1000)).assign(h="x"),
        selection_rows(a=(400, 1000), b=(600, 1000)).assign(h="y"),
    ]
    assert [finding.attribute for finding in concluded(pd.concat(halves), groups="g,h").findings] == ["g+h"]


def test_the_harmed_group_is_named_even_when_it_is_the_reference():
    (finding,) = concluded(
        confusion_rows(big=(600, 400, 200, 800), small=(160, 40, 40, 160)), label="y", annual_volume=24_000
    ).findings
    assert (finding.group, finding.reference, finding.people["value"]) == ("big", "small", 2000)
    assert all(part in finding.magnitude for part in ("2,000", "interval", "24,000 decisions a year"))


def test_with_adverse_the_group_flagged_more_is_the_harmed_one():
    nouns = {"people": "customers", "positive": "blocked", "label_negative": "were honest"}
    conclusion = concluded(
        confusion_rows(a=(80, 20, 100, 900), b=(80, 20, 300, 700)), label="y", adverse=True, nouns=nouns
    )
    assert re.search("wrongly blocked.*higher.*“b”", conclusion.findings[0].title)
    assert re.search(r"were honest.*blocked.*30\.0%.*“b”.*10\.0%", conclusion.summary)
    assert conclusion.summary.endswith("Verdict: do not deploy.")


def test_a_breach_that_could_be_chance_is_no_finding_but_says_what_would_settle_it():
    conclusion = concluded(selection_rows(a=(30, 50), b=(24, 50)))
    assert (conclusion.findings, conclusion.verdict) == ([], "cannot_say")
    assert "442 more records" in conclusion.summary


def test_owners_dates_and_the_analysts_own_words():
    keys = {
        "owners": {"model": "Credit risk"},
        "deadlines": {"high": 10},
        "findings": [{"title": "No appeals", "claim": "None is logged.", "severity": "high"}],
        "annotations": {"representation": "More data is on order."},
    }
    conclusion = concluded(selection_rows(a=(5000, 10_000), b=(5000, 10_000), c=(1, 2)), **keys)
    own, thin = conclusion.findings
    assert (own.source, own.owner, own.due, conclusion.verdict) == (
        "analyst",
        "Credit risk",
        "2030-01-11",
        "do_not_deploy",
    )
    assert (thin.owner, thin.due, thin.note) == ("Data owner", "2030-04-01", "More data is on order.")
    with pytest.raises(audit_lib.InputError, match="Did you mean 'representation'"):
        wb.annotate(wb.find(conclusion.run), "representaton", "x")


@pytest.mark.parametrize("action", ["GDPR Art. 22 review of appeals.", "Hold deployment. Ask Dr. Okafor."])
def test_the_summary_quotes_an_analysts_action_as_written(action):
    own = {"title": "No appeals", "claim": "None is logged.", "severity": "high", "action": action}
    summary = concluded(selection_rows(a=(500, 1000), b=(500, 1000)), findings=[own]).summary
    assert action in summary


def test_an_estimated_attribute_is_called_estimated():
    conclusion = concluded(selection_rows(a=(600, 1000), b=(400, 1000)), estimated="g")
    assert "g (estimated)" in conclusion.summary
    assert "g (estimated)" in conclusion.findings[0].title


def test_a_gap_against_unspecified_is_a_finding_about_the_data():
    table = confusion_rows(**{"a": (4000, 1000, 1000, 4000), "": (190, 10, 160, 640)})
    (finding,) = concluded(table, label="y").findings
    assert (finding.group, finding.metric) == ("unspecified", "selection_rate")
    assert (finding.kind, finding.severity, finding.owner) == ("non_answer", "medium", "Data owner")
    assert re.search(r"35\.0%.*“unspecified”.*50\.0%", finding.claim)
