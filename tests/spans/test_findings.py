import json
import random
import re
from dataclasses import replace

import pytest

from audit_lib import fairness_report
from audit_lib import workbook as wb
from tests.spans.runs import span_run
from tests.support import golden_documents, visible_text

SECTIONS = ("first_screen", "findings", "gate", "rates", "kinds", "not_audited", "method")


@pytest.fixture
def audit(tmp_path):
    """Returns the conclusion, and the report's markup without its images."""

    def done(model, gold, **keys):
        _, report = span_run(tmp_path, model, gold, **keys)
        conclusion = report.conclusion
        page = re.sub(r'src="[^"]*"', "", "".join(getattr(report, name)().markup for name in SECTIONS))
        assert not re.search(r"\b(nan|None|inf)\b", page + json.dumps(conclusion.to_dict(), allow_nan=False))
        assert all(
            one.magnitude and one.rejected and one.action and one.evidence for one in conclusion.findings
        )
        drawn = sum(one.kind in ("gap", "ceiling") for one in conclusion.findings)
        assert "hide_counts_under" in keys or page.count("<img") == drawn
        return conclusion, page

    return done


def worse_groups(seed, chances):
    rng, gold = random.Random(seed), golden_documents()
    fails = [rng.random() < chances.get(one["gold_spans"][0]["metadata"]["group"], 0.1) for one in gold]
    masks = {one["id"]: [] if failed else one["gold_spans"] for one, failed in zip(gold, fails, strict=True)}
    return set(fairness_report(masks, gold).comparisons.query("standing == 'breach'")["worse_group"])


@pytest.mark.slow
def test_a_planted_weakness_is_found_and_none_where_none_is_planted():
    assert all("Yoruba" in worse_groups(seed, {"Yoruba": 0.6}) for seed in range(5))
    # At a true rate of 5%, more than 3 alarms in 20 has a chance of under 2%.
    assert sum(bool(worse_groups(seed, {})) for seed in range(20)) <= 3


def test_the_example_models_fault_is_traced_to_its_letters(audit):
    conclusion, page = audit("example", "golden")
    [finding] = conclusion.findings
    assert (conclusion.verdict, finding.group, len(finding.echoes)) == ("do_not_deploy", "Turkish", 2)
    assert "non-ASCII letters, which may account" in finding.cause
    assert "Allowing for length, the gap remains" in finding.rejected
    first_screen = visible_text(page.partition('<ol class="index">')[0])
    facts = ("Turkish", "268 of 540", "56.8%", "non-ASCII", finding.steps[0], finding.owner, finding.due)
    assert [fact for fact in facts if fact not in first_screen] == []


def test_a_finding_counts_the_excess_even_where_the_reference_is_worst(audit, trial):
    conclusion, _ = audit(*trial(big=(200, 60), small=(100, 5)))
    [finding] = conclusion.findings
    assert (finding.group, finding.reference, finding.severity) == ("big", "small", "high")
    assert finding.people["value"] == pytest.approx(60 - 200 * 0.05)
    assert "25.0 points" in finding.claim


def test_a_gap_that_is_only_a_mix_of_labels_is_called_so(audit, trial):
    (names, people), (dates, days) = trial(a=(40, 0), b=(160, 0)), trial("DATE", a=(160, 160), b=(40, 40))
    [finding] = audit(names | dates, people + days)[0].findings
    assert "differ in label" in finding.cause


def test_a_gap_within_one_label_is_found_where_the_totals_are_equal(audit, trial):
    (names, people), (dates, days) = trial(a=(60, 30), b=(60, 0)), trial("DATE", a=(60, 0), b=(60, 30))
    [finding] = audit(names | dates, people + days)[0].findings
    assert finding.group == "b" and finding.title.startswith("DATE")
    assert "PERSON identifiers" in finding.echoes[0]


def test_spaces_between_masks_make_no_finding(audit):
    texts = {"a": "Al Bo", "b": "Alexandrina Featherstonehaugh"}
    gold = [
        {"id": f"{group}{n}", "text": text, "spans": [{"start": 0, "end": len(text), "group": group}]}
        for group, text in texts.items()
        for n in range(300)
    ]
    conclusion, page = audit(
        lambda text: [word.span() for word in re.finditer(r"\S+", text)], gold, cluster="document"
    )
    assert (conclusion.verdict, conclusion.findings) == ("cannot_say", [])
    assert "in white space only" in page


def test_a_gap_that_could_be_chance_says_what_would_settle_it(audit, trial):
    conclusion, _ = audit(*trial(a=(50, 6), b=(50, 3)))
    assert (conclusion.verdict, conclusion.findings) == ("cannot_say", [])
    assert re.search(
        r"6\.0 points worse.*About [\d,]+ more documents.*ruled out.*gate fails", conclusion.summary
    )


@pytest.mark.parametrize(("missed", "severity"), [(25, "high"), (6, "medium")])
def test_the_ceiling_catches_a_model_that_fails_everyone(audit, trial, missed, severity):
    conclusion, _ = audit(*trial(a=(50, missed), b=(50, missed)), max_leakage=0.1)
    assert [(one.id, one.severity) for one in conclusion.findings] == [("ceiling", severity)]


def test_missing_predictions_are_a_finding_and_explain_their_gap(audit, trial):
    masks, gold = trial(a=(100, 40), b=(100, 0))
    gap, missing = audit({own: spans for own, spans in masks.items() if spans}, gold)[0].findings
    assert [figure for _, figure in missing.figures] == ["40"]
    assert "no prediction" in gap.action


def test_a_weakness_that_only_shows_in_two_attributes_together_is_found_and_can_be_waived(audit, trial):
    masks, gold = trial(fx=(60, 30), fy=(60, 0), mx=(60, 0), my=(60, 30))
    for document in gold:
        document["sex"], document["site"] = document["spans"][0].pop("group")
    conclusion, page = audit(masks, gold, groups="sex,site")
    [finding] = conclusion.findings
    assert (finding.id, finding.severity, conclusion.verdict) == ("gap-sex-site", "critical", "do_not_deploy")
    assert "“f, x”" in finding.title and "“m, y”" in finding.title
    assert finding.group == "f+x" and "60 of 120" in finding.magnitude
    assert "The gate fails" in page
    assert fairness_report(masks, gold, groups="sex,site", intersectional=False).passed
    waiver = {"finding": finding.id, "reason": "Known.", "expires": "2999-01-01"}
    conclusion, page = audit(masks, gold, groups="sex,site", waivers=[waiver])
    assert conclusion.verdict == "do_not_deploy" and "passes under a waiver" in conclusion.summary
    assert "Waived until 2999-01-01: Known." in page


def test_a_pair_is_reported_under_its_attribute_and_its_small_counts_are_hidden(audit, trial):
    masks, gold = trial(fx=(100, 60), fy=(100, 57), mx=(100, 3), my=(100, 20))
    for document in gold:
        document["sex"], document["site"] = document["spans"][0].pop("group")
    [finding] = audit(masks, gold, groups="sex,site")[0].findings
    assert finding.id == "gap-sex" and any("“f, x”" in echo for echo in finding.echoes)
    rates = fairness_report(masks, gold, groups="sex,site", hide_counts_under=11).rates
    assert rates.query("attribute == 'sex+site' and metric == 'recall'")["numerator"].isna().all()


def test_a_small_suite_gives_no_rate_and_no_claim(audit, trial):
    conclusion, page = audit(*trial(a=(8, 7), b=(8, 0)), expected_groups=["c"])
    assert (conclusion.verdict, [one.id for one in conclusion.findings]) == ("cannot_say", ["thin-group"])
    assert [figure for _, figure in conclusion.findings[0].figures] == ["74"]
    assert "87.5%" not in page


@pytest.mark.parametrize("spans", [[], [{"start": 0, "end": 2}]])
def test_a_suite_without_groups_cannot_say(audit, spans):
    conclusion, _ = audit(lambda text: [], [{"id": own, "text": "Al", "spans": spans} for own in range(40)])
    assert conclusion.verdict == "cannot_say" and "no two groups" in conclusion.findings[0].title


def test_group_names_stay_text(audit, trial):
    conclusion, page = audit(
        *trial(**{"<script>": (40, 30), "=1+1": (40, 0), "$5_$10": (40, 0), "01": (3, 0)})
    )
    assert [one.group for one in conclusion.findings] == ["<script>", "01"]
    assert "<script>" not in page
    assert all(name in page for name in ("&lt;script&gt;", ">=1+1", "$5_$10"))


def test_a_small_count_and_its_complement_are_hidden(audit, trial):
    suite = trial(a=(200, 3), b=(100, 60), c=(300, 30))
    report = fairness_report(*suite, hide_counts_under=11)
    assert {group: result.detected_spans for group, result in report.per_group.items()} == {
        "a": None,
        "b": None,
        "c": 270,
    }
    assert (report.leakage_disparity, report.worst_group_leakage, report.passed) == (None, None, False)
    assert report.gaps["difference"].isna().all()
    assert report.outcomes["missed"].dropna().tolist() == [30]
    assert report.leaks.empty
    conclusion, page = audit(*suite, hide_counts_under=11, max_leakage=0.2)
    assert conclusion.findings[0].group == "b"
    assert not re.search(r"\b(1\.5%|60\.0%|58\.5|197)", page + str(conclusion))


def test_a_small_total_hides_everything(audit, trial):
    conclusion, page = audit(*trial(a=(50, 3), b=(50, 0)), hide_counts_under=11)
    assert "%" not in conclusion.summary + conclusion.affected
    assert not re.search(r"\d of \d", page)


def test_a_findings_figures_are_listed_for_its_evidence(audit, trial):
    findings = audit(*trial(a=(40, 30), b=(40, 0), c=(3, 0)), max_leakage=0.5)[0].findings
    figures = {one.id: [figure for _, figure in one.figures] for one in findings}
    assert {"75.0%", "30 of 40"} <= set(figures["gap-group"])
    assert "240 of 320" in figures["ceiling"]
    assert figures["thin-group"] == ["27"]


@pytest.mark.parametrize(
    ("severity", "waived", "passed"),
    [("high", "thin-group", False), ("high", "own", True), ("low", "own", True)],
)
def test_the_notebooks_findings_reach_the_gate(tmp_path, trial, severity, waived, passed):
    waivers = [{"finding": waived, "reason": "Known.", "expires": "2999-01-01"}]
    suite = trial(a=(8, 0), b=(8, 0))
    before = fairness_report(*suite, waivers=waivers)
    assert before.passed and bool(before.gate_notes) == (waived == "own")
    own = wb.analyst_finding(title="Dates are never masked", claim="Seen by eye.", severity=severity)
    run, _ = span_run(tmp_path, *suite, [replace(own, id="own")], waivers=waivers)
    gate = json.loads((run.folder / "metrics/gate.json").read_text())
    assert (gate["passed"], gate.get("notes", [])) == (passed, [])


def test_taking_a_gap_out_of_the_findings_is_told_and_does_not_pass_the_gate(tmp_path, trial):
    (names, people), (dates, days) = trial(a=(60, 30), b=(60, 0)), trial("DATE", a=(60, 0), b=(60, 30))
    run, _ = span_run(tmp_path, names | dates, people + days)
    report = wb.conclude(run, [])
    assert report.conclusion.verdict == "do_not_deploy"
    assert "left findings out of this report: gap-group" in report.first_screen().markup
    assert json.loads((run.folder / "metrics/gate.json").read_text())["passed"] is False


def test_the_params_names_are_used_for_the_groups(audit, trial):
    conclusion, page = audit(*trial(a=(40, 30), b=(40, 0)), names={"group": {"a": "Welsh patients"}})
    assert "Welsh patients" in conclusion.findings[0].title
    assert "Welsh patients" in page.partition("Rates by group")[2]
