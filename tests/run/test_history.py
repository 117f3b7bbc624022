import json
import re
import shutil
from datetime import UTC, date, datetime, timedelta

import pytest

from tests.report.records.runs import gap, make_run, selected
from tests.support import ROOT, edit_manifest, main

UNFAIR, FAIR = selected(f=(100, 400), m=(200, 400)), selected(f=(1000, 2000), m=(1000, 2000))
FINDING = gap("sex", group="f", metric="selection_rate", title="<b>Fewer women</b>")
TODAY = datetime.now(UTC).date()


@pytest.fixture
def quarters(tmp_path):
    """Adds a run of the audit `name`, made that many days ago."""

    def add(days_ago, table, findings=(), name="hiring", **keys):
        run = make_run(tmp_path, table, findings, name=name, groups="sex", decision="hired", **keys)
        edit_manifest(run, started=f"{TODAY - timedelta(days_ago)}T09:00:00+00:00")
        return run

    return add


@pytest.fixture
def history(tmp_path, capsys):
    """The JSON and the page."""

    def read():
        page = tmp_path / "history.html"
        assert main(["history", str(tmp_path / "outputs"), "--json", "--html", str(page)]) == 0
        return json.loads(capsys.readouterr().out), page.read_text()

    return read


def due(day):
    return gap("sex", group="f", metric="selection_rate", due=str(day))


def state(history):
    (finding,) = history()[0]["audits"][0]["findings"]
    return finding["state"], finding["first_seen"], finding["due"]


def test_a_finding_keeps_its_dates_until_a_run_shows_that_it_is_gone(quarters, history):
    first, deadline = str(TODAY - timedelta(270)), date(2020, 1, 31)
    quarters(270, UNFAIR, [due(deadline)])
    assert state(history) == ("new", first, str(deadline))
    quarters(180, UNFAIR, [due(TODAY)])
    assert state(history) == ("open", first, str(deadline))
    assert "1 action is overdue" in history()[1]
    quarters(90, FAIR)
    assert state(history)[0] == "closed" and "overdue" not in history()[1].lower()
    quarters(0, UNFAIR, [due(TODAY)])
    assert state(history) == ("new", str(TODAY), str(TODAY))


@pytest.mark.slow
@pytest.mark.parametrize(
    "later",
    [
        selected(f=(2, 8), m=(200, 400), x=(200, 400)),
        selected(m=(200, 400), x=(200, 400)),
        selected(f=(13, 35), m=(20, 40)),
    ],
    ids=["too few", "absent", "still over the limit"],
)
def test_a_finding_that_could_not_be_tested_is_not_closed(quarters, history, later):
    quarters(180, UNFAIR, [due(TODAY)])
    quarters(90, later)
    assert state(history)[0] == "untested"
    quarters(0, UNFAIR, [due(TODAY + timedelta(30))])
    assert state(history) == ("open", str(TODAY - timedelta(180)), str(TODAY))


@pytest.mark.parametrize(("hired", "expected"), [(47, "untested"), (56, "closed")])
def test_an_inconclusive_rerun_closes_a_gap_only_if_it_is_clearly_smaller(quarters, history, hired, expected):
    """The gap was 15 points. On 100 a group, a gap's interval reaches about 14 points either way."""
    found = gap("sex", group="f", reference="m", metric="selection_rate")
    quarters(90, selected(f=(700, 2000), m=(1000, 2000)), [found])
    quarters(0, selected(f=(hired, 100), m=(52, 100)))
    assert state(history)[0] == expected


def test_the_worst_audit_is_first_with_its_gap_and_its_waiver(quarters, history):
    waiver = {
        "finding": "gap-sex",
        "reason": "Retraining",
        "expires": str(TODAY + timedelta(9)),
        "approver": "Risk",
    }
    quarters(0, FAIR, name="a fair one")
    quarters(0, UNFAIR, [FINDING], name="unfair", waivers=[waiver])
    found, page = history()
    assert [(one["name"], one["runs"]) for one in found["audits"]] == [("unfair", 1), ("a fair one", 1)]
    # Newcombe's interval for 100/400 − 200/400.
    assert "−25.0 points (−31.3 to −18.4)" in page
    assert "1 waiver has expired or will" in page and "approved by Risk" in page
    assert "&lt;b&gt;Fewer women" in page and "<script" not in page


def test_changed_settings_are_named(quarters, history):
    quarters(90, UNFAIR, [FINDING])
    quarters(0, UNFAIR, [FINDING], targets={"selection_rate": 0.3})
    found, page = history()
    assert found["audits"][0]["not_comparable"][0]["changed"] == ["targets"] and "Not comparable" in page


def test_failed_and_damaged_runs_are_listed_beside_those_of_every_format(quarters, history, tmp_path):
    for version in (1, 2, 3):
        shutil.copytree(ROOT / f"tests/formats/{version}/run", tmp_path / f"outputs/old{version}")
    shutil.copytree(ROOT / "tests/formats/1/span_run", tmp_path / "outputs/spans")
    edit_manifest(quarters(3, UNFAIR), status="failed", error="The kernel died.")
    (quarters(2, UNFAIR).folder / "findings.json").write_text("{}")
    (quarters(1, UNFAIR).folder / "manifest.json").write_text("[")
    found, page = history()
    assert sorted(one["status"] for one in found["unread"]) == ["damaged", "damaged", "failed"]
    assert sorted(one["runs"] for one in found["audits"]) == [1, 3] and "The kernel died." in page
    assert page.count("−24.0 points") >= 3


def test_an_audit_whose_only_run_failed_is_in_the_top_table(quarters, history):
    edit_manifest(quarters(0, FAIR), status="failed", error="The kernel died.")
    top = history()[1].partition("</table>")[0]
    assert "<td>hiring</td>" in top and "No run of this audit gave a result" in top


def test_a_chart_draws_the_limit_to_scale(quarters, history):
    quarters(0, UNFAIR, [FINDING])
    page = history()[1]
    zero, limit, dot = (
        float(re.search(pattern, page)[1])
        for pattern in (r'<line x1="60"[^>]* y1="(.*?)"', r'class="limit"[^>]* y1="(.*?)"', r' cy="(.*?)"')
    )
    assert (limit - zero) / (dot - zero) == pytest.approx(10 / 25, abs=0.01)


def test_a_folder_with_no_runs_is_bad_input(tmp_path, capsys):
    assert main(["history", str(tmp_path)]) == 2
    assert "no runs" in capsys.readouterr().err


def test_a_gap_is_one_series_when_the_larger_group_changes(quarters, history):
    quarters(90, selected(f=(100, 420), m=(200, 400)), [FINDING], names={"f": "women", "m": "men"})
    quarters(0, selected(f=(100, 400), m=(200, 420)), [FINDING], names={"f": "women", "m": "men"})
    page = history()[1]
    assert (page.count("<figure>"), page.count("<circle")) == (1, 2)
    assert "by sex: women minus men" in page


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"strata": "job"}, "closed"),
        ({"strata": "site"}, "untested"),
        ({"time": "day", "period": "day"}, "untested"),
    ],
)
def test_an_adjusted_gap_is_closed_only_by_a_run_that_holds_as_much_equal(quarters, history, keys, expected):
    table = FAIR.assign(job=FAIR.index % 2, site=FAIR.index % 3)
    table["day"] = [f"2025-01-0{1 + at % 4}" for at in FAIR.index]
    quarters(90, table, [gap("sex", kind="adjusted", group="f", metric="selection_rate")], strata="job")
    quarters(0, table, **keys)
    assert state(history)[0] == expected


@pytest.mark.parametrize(("keys", "expected"), [({"by": "job"}, "closed"), ({}, "untested")])
def test_a_recent_gap_is_closed_only_by_a_run_with_the_same_segments(quarters, history, keys, expected):
    table = FAIR.assign(job=FAIR.index // 4 % 2, day=[f"2025-01-0{1 + at % 4}" for at in FAIR.index])
    found = gap("sex", kind="latest", group="f", metric="selection_rate")
    quarters(90, table, [found], by="job", time="day", period="day")
    quarters(0, table, time="day", period="day", **keys)
    assert state(history)[0] == expected
