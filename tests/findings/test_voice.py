"""Findings are in the reader's words, and say each thing once."""

import re

import pandas as pd
import pytest

from tests.findings.reports import concluded, plan_of
from tests.support import confusion_rows, selection_rows


def two_gaps():
    """By g the ratio is 0.5, which is critical. By h it is 0.75, which is high."""
    return pd.concat(
        selection_rows(a=(2 * selected, 2000), b=(selected, 2000)).assign(h=site)
        for site, selected in (("x", 800), ("y", 600))
    )


def test_prose_uses_names_and_keys_stay_raw():
    table = confusion_rows(M=(840, 160, 200, 800), F=(480, 320, 120, 1080))
    conclusion = concluded(table, label="y", names={"g": "sex", "F": "women", "M": "men", "y": "repaid"})
    (finding,) = conclusion.findings
    assert (finding.id, finding.attribute, finding.group, finding.reference) == ("gap-g", "g", "F", "M")
    assert re.search(r"“yes” for “repaid”.*not selected.*40\.0% for women.*16\.0% for men", finding.claim)
    prose = [
        conclusion.summary,
        conclusion.affected,
        finding.title,
        finding.claim,
        finding.rejected,
        *finding.echoes,
    ]
    assert not re.search(r"\b[FMgy]\b", " ".join(prose))


@pytest.mark.parametrize(
    ("yes", "no", "adverse", "said"),
    [
        (0, 1, False, "“0”"),
        (0, 1, True, "anything but “0”"),
        ("good", "bad", False, "“good”"),
        ("bad", "good", True, "anything but “bad”"),
        (2, 1, False, "“2”"),
    ],
)
def test_those_who_deserved_better_are_named_by_the_value_that_they_have(yes, no, adverse, said):
    table = confusion_rows(
        M=(840, 160, 200, 800), F=(840, 160, 600, 400) if adverse else (480, 320, 120, 1080)
    )
    table["y"] = table["y"].map({1: yes, 0: no})
    conclusion = concluded(table, label="y", label_positive=yes, adverse=adverse)
    assert f"had {said} for “y”" in conclusion.findings[0].claim


def test_a_comma_in_a_name_does_not_read_as_two_groups():
    groups = {"York": (1200, 2000), "Bath": (300, 1000), "Leeds, West": (350, 1000), "Hull": (400, 1000)}
    assert re.search(
        r"“Leeds, West”[^“]*35\.0%[^“]*“Hull”[^“]*40\.0%", concluded(selection_rows(**groups)).summary
    )


def test_a_shared_action_appears_once_with_its_earliest_date():
    conclusion = concluded(two_gaps(), groups="g,h")
    findings = conclusion.findings
    assert [(one.severity, one.due) for one in findings] == [
        ("critical", "2030-01-08"),
        ("high", "2030-01-08"),
    ]
    plan = plan_of(conclusion.report.recommendations().markup)
    assert [("2030-01-08" in step.text, step.findings) for step in plan] == [(True, [1, 2])] * 2
    assert (conclusion.section("findings") + conclusion.section("recommendations")).count("Audit again") == 1


def test_a_model_that_fails_is_held_back_first_and_at_once():
    first, second = plan_of(
        concluded(two_gaps(), groups="g,h", model_version="1").report.recommendations().markup
    )
    assert first.text.startswith("Hold deployment") and "at once" in first.text
    assert "2030-01-08" in second.text


def test_findings_left_out_of_the_summary_are_counted_by_their_own_severity():
    own = [{"title": f"Fault {at}", "claim": "Seen.", "severity": "critical"} for at in range(3)]
    summary = concluded(two_gaps(), groups="g,h", findings=own).summary
    assert "1 critical and 1 high" in summary


def test_one_blank_column_is_one_finding_that_answers_to_both_ids():
    keys = {"groups": "g,h", "annotations": {"missingness-h": "Known."}}
    row = {
        "share": 0.3,
        "reference_share": 0.1,
        "gap": 0.2,
        "low": 0.15,
        "high": 0.25,
        "found": True,
        "is_input": True,
    }

    def found(first, second):
        blanks = [
            row | {"attribute": "g", "group": "b", "reference": "a", "feature": first},
            row | {"attribute": "h", "group": "y", "reference": "x", "feature": second},
        ]
        findings = concluded(two_gaps(), **keys, tables={"missingness": pd.DataFrame(blanks)}).findings
        return [one for one in findings if one.kind == "missingness"]

    (merged,) = found("income", "income")
    assert (merged.id, merged.former_ids, merged.note) == ("missingness-g", ["missingness-h"], "Known.")
    assert "the “b” group" in merged.gist and "the “y” group" in merged.gist
    assert len(found("income", "savings")) == 2
