"""Each planted mechanism is named, and no other. The calibration study measures how often."""

import pytest

from tests.support import one, work_through


def planted(folder, **recipe):
    recipe = {"label_bias": 0, "proxy_shift": 0, **recipe}
    return work_through(folder, brief=True, data="synthetic", synthetic=recipe, groups=["group"])


def test_nothing_is_named_where_nothing_is_planted(tmp_path):
    worked = planted(tmp_path)
    assert worked.conclusion.findings == []
    assert worked.conclusion.verdict != "do_not_deploy"
    assert "ruled out" in worked.conclusion.affected


@pytest.mark.usefixtures("no_repairs")
def test_without_label_bias_the_proxy_is_idle(tmp_path):
    (finding,) = planted(tmp_path, proxy_shift=1.1).conclusion.findings
    assert (finding.mechanisms, finding.severity, "postcode band" in finding.title.lower()) == (
        ["proxy"],
        "low",
        True,
    )


def test_direct_use_is_critical_and_dropping_the_attribute_repairs_it(tmp_path):
    worked = planted(tmp_path, direct_use=0.8)
    assert worked.mechanisms == {"direct_use"}
    assert (worked.kinds["direct_use"].severity, worked.kinds["direct_use"].group) == ("critical", "F")
    repaired = one(worked.run.load("repairs"), repair="Drop group", measure="selection_gap")
    assert repaired.before > 0.1
    assert repaired.after_low < 0 < repaired.after_high


@pytest.mark.usefixtures("no_repairs")
@pytest.mark.parametrize(
    ("recipe", "mechanism"),
    [
        ({"group_threshold": 0.15}, "threshold"),
        ({"ranking_noise": 0.9}, "ranking"),
        ({"missingness": 0.1}, "missingness"),
    ],
)
def test_one_cause_is_one_finding(tmp_path, recipe, mechanism):
    worked = planted(tmp_path, **recipe)
    assert [(finding.mechanisms, finding.group) for finding in worked.conclusion.findings] == [
        ([mechanism], "F")
    ]
    assert worked.run.load("checklist").set_index("check").at["The planted mechanisms were found", "met"]


@pytest.mark.usefixtures("no_repairs")
def test_two_patterns_at_once_are_two_findings(tmp_path):
    findings = planted(tmp_path, rows=12_000, group_threshold=0.2, ranking_noise=0.5).conclusion.findings
    assert [finding.mechanisms for finding in findings] == [["threshold"], ["ranking"]]
