"""The parts of a report agree with each other, and lead with the figure that decided."""

import re

import numpy as np
import pandas as pd
import pytest

import audit_lib
from tests.findings.reports import concluded, plan_of, reported
from tests.measure.test_segments import months
from tests.support import Stored, conclusion_of, confusion_rows, selection_rows, visible_text


def test_the_summary_quotes_the_ratio_that_decided_and_counts_both_groups():
    conclusion = concluded(selection_rows(a=(450, 1000), b=(140, 1000), c=(730, 5000)))
    assert re.search(f"{0.14 / 0.45:.3f}[^.]*“a”", conclusion.summary)
    assert f"{0.14 / 0.146:.2f}" not in conclusion.summary
    assert conclusion.findings[0].people["value"] == (450 - 140) + (0.45 * 5000 - 730)


@pytest.mark.parametrize("names", [{}, {"TX": "Texas", "WA": "Wales"}])
def test_a_group_is_never_the_subject_of_a_verb(names):
    table = selection_rows(TX=(300, 1000), WA=(1200, 2000), Paris=(3, 8))
    text = str(conclusion_of(concluded(table, names=names).run))
    assert not re.search(r"(Texas|Wales|” group) (is|are|was|were|has|have)\b", text)


def test_a_model_that_overestimates_the_group_behind_says_so_on_the_first_screen():
    draws = np.random.default_rng(0)
    g = np.repeat(["A", "B"], 2000)
    true = draws.normal(-2.0 * (g == "B"))
    rows = pd.DataFrame(
        {"g": g, "true": true, "predicted": true + 0.5 * (g == "B") + draws.normal(size=4000)}
    )
    summary = reported(rows, amount="predicted", actual="true").summary
    assert re.search("overestimates “true”[^.]*“B”", summary)
    assert re.search(r"“predicted” minus “true”\D*0\.[45]\d*\D*“B”", summary)


def test_the_banner_gives_the_state_now_and_not_the_average_over_the_periods():
    conclusion = reported(months(0.4), decision="d", score="s", time="when", annual_volume=10_000)
    (change,) = (one for one in conclusion.findings if one.kind == "change")
    assert conclusion.affected == change.magnitude
    assert re.search(r"1\d\.\d points lower[^.]*“B”", conclusion.paragraphs[0])


def test_an_amount_has_its_unit():
    rows = pd.DataFrame(
        {"g": np.repeat(["A", "B"], 500), "pay": np.r_[np.arange(500) + 900, np.arange(500) + 700]}
    )
    conclusion = reported(rows, amount="pay", nouns={"unit": "euros"})
    assert "500 people" in conclusion.affected and "about 100,000 euros" in conclusion.affected
    assert "about 100,000 units of “pay”" in reported(rows, amount="pay").affected


def test_a_pass_by_one_attribute_points_to_the_finding_on_its_intersection():
    halves = [
        selection_rows(a=(6000, 10_000), b=(4000, 10_000)).assign(h="x"),
        selection_rows(a=(4000, 10_000), b=(6000, 10_000)).assign(h="y"),
    ]
    screen = concluded(pd.concat(halves), groups="g,h").section("first_screen")
    line = re.search(r"By g: [^.]*", screen)[0]
    assert "finding 1" in line and "no gap found" not in line


@pytest.mark.slow
def test_the_loans_report_has_one_plan_and_says_why_it_fails_although_the_screen_passes(loans_run):
    conclusion = conclusion_of(Stored(loans_run))
    assert "pass the four-fifths screen" in conclusion.summary
    hold, retrain, proxy, *_ = plan_of((loans_run / "report.html").read_text())
    assert (hold.text[:4], hold.findings, retrain.findings, proxy.findings) == ("Hold", [1, 2], [1], [2])
    assert "“Retrain on repaid”" in retrain.text and "After retraining" in proxy.text
    assert conclusion.summary.count("Retrain on repaid") == 1
    text = visible_text((loans_run / "report.html").read_text())
    assert "before changing the model" not in text
    assert "Who gains and who loses" in text
    assert len(text.split()) < 4500


@pytest.mark.slow
def test_a_folded_section_is_outside_its_toggle_so_that_any_browser_prints_it(loans_run):
    before = (loans_run / "report.html").read_text().split('<div class="folded">')[:-1]
    assert before and all(markup.endswith("</summary></details>") for markup in before)


def test_a_small_group_s_finding_has_counts_and_no_point_estimate():
    table = selection_rows(a=(3000, 5000), b=(0, 25))
    assert audit_lib.check(table, groups="g", decision="p", count="n").verdict == "do_not_deploy"
    claim = concluded(table).findings[0].claim
    assert "0 of 25" in claim and "60.0 points" not in claim


def test_a_title_names_only_the_groups_of_which_it_is_true():
    """b is wrongly flagged more often. c is flagged more often only when that is deserved."""
    table = confusion_rows(a=(500, 500, 900, 8100), b=(250, 250, 1125, 3375), c=(375, 125, 200, 4300))
    finding = concluded(table, label="y", adverse=True).findings[0]
    assert re.search("wrongly flagged.*higher.*“b”", finding.title)
    assert "“c”" not in finding.title
    assert all(figure in finding.gist.partition("“c”")[2] for figure in ("75.0%", "50.0%"))


def test_a_reference_group_that_is_itself_behind_is_reported():
    """Declined: 8% of c, 20% of a, which is the largest, and 40% of b."""
    (finding,) = concluded(selection_rows(a=(4000, 5000), b=(600, 1000), c=(920, 1000))).findings
    assert (finding.group, finding.reference) == ("b", "a")
    assert all(said in finding.gist.rpartition("the “a” group:")[2] for said in ("“c”", "8"))


def test_a_gap_that_is_not_confirmed_stands_beside_one_that_is():
    conclusion = concluded(selection_rows(a=(3000, 5000), b=(300, 1000), c=(18, 40)))
    assert "“c”" not in conclusion.findings[0].gist
    assert "“c”" in conclusion.summary.partition("not significantly")[2]
