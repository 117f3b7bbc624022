import re
from datetime import date

import pytest

from audit_lib import check
from audit_lib import workbook as wb
from tests.explain.steps import measured
from tests.report.records.runs import gap, make_run, people, selected
from tests.support import edit_manifest, gate_of, main, manifest_of, passes

TODAY = date(2026, 6, 1)
KEYS = {"groups": "sex", "decision": "hired"}
TABLES = {
    "breach": selected(f=(100, 400), m=(200, 400)),
    "unconfirmed": selected(f=(15, 40), m=(20, 40)),
    "unsettled": selected(f=(19, 40), m=(20, 40)),
    "thin": selected(f=(1, 9), m=(20, 40)),
    "settled": selected(f=(1000, 2000), m=(1000, 2000)),
}


def waiver(finding="gap-sex", expires=TODAY):
    return {"finding": finding, "reason": "A fix is due.", "expires": expires}


@pytest.fixture
def gate(tmp_path):
    def gate(table, findings, waivers=(), **keys):
        """The gate of a run made on `TODAY`, with just these findings."""
        run = measured(tmp_path, table, **KEYS | keys, waivers=list(waivers))
        edit_manifest(run, started=f"{TODAY}T09:00:00+00:00")
        wb.conclude(run, findings).records()
        return gate_of(run)

    return gate


@pytest.mark.parametrize(
    ("table", "passed"),
    [
        ("breach", [False, False, False]),
        ("unconfirmed", [True, False, False]),
        ("unsettled", [True, True, False]),
        ("thin", [False, False, False]),  # Nothing could be tested.
        ("settled", [True, True, True]),
    ],
)
def test_each_level_is_stricter(table, passed):
    levels = ("significant", "breach", "unsettled")
    assert [passes(check(TABLES[table], **KEYS, gate_on=level)) for level in levels] == passed


@pytest.mark.parametrize(("severity", "passed"), [("critical", False), ("high", False), ("medium", True)])
def test_a_finding_fails_it_with_no_gap_in_the_decisions(gate, severity, passed):
    assert gate(TABLES["settled"], [gap("sex", severity, id="label-sex", kind="label")]).passed == passed


def test_a_waiver_holds_through_its_last_day(gate):
    found = [gap("sex", id="gap-sex")]
    held = gate(TABLES["breach"], found, [waiver()], gate_on="unsettled")
    assert held.passed and re.search("gap-sex.*2026-06-01.*A fix is due", *held.waived)
    lapsed = gate(TABLES["breach"], found, [waiver(expires=date(2026, 5, 31))])
    assert not lapsed.passed and re.search("gap-sex expired.*2026-05-31", *lapsed.notes)
    misspelt = gate(TABLES["breach"], found, [waiver("gap_sex")])
    assert not misspelt.passed and "Did you mean 'gap-sex'?" in misspelt.notes[0]


def test_a_waiver_covers_its_echoes_and_nothing_else(gate):
    cells = [
        (sex, age, yes, n)
        for sex, k in (("f", 100), ("m", 200))
        for age in "ab"
        for yes, n in ((1, k), (0, 400 - k))
    ]
    table, found = people("sex age hired", *cells), [gap("sex", id="gap-sex")]
    assert gate(table, found, [waiver()], groups="sex,age").passed
    own = gate(table, [*found, gap("sex+age", id="gap-sex-age")], [waiver()], groups="sex,age")
    assert [reason.split()[0] for reason in own.reasons] == ["gap-sex-age"]
    assert not gate(table, [gap("sex", id="gap-sex", kind="proxy")], [waiver()]).passed


def test_the_summary_is_in_the_run_and_keeps_users_text_as_text(tmp_path):
    run = make_run(tmp_path, TABLES["breach"], [gap("sex", title="<img src=x> **b** [a](b)\n# c")], **KEYS)
    summary = (run.folder / "gate.md").read_text()
    assert "the gate failed" in summary and "gate.md" in manifest_of(run)["files"]
    assert r"- gap-sex (high): &lt;img src=x&gt; \*\*b\*\* \[a\](b) \# c." in summary


def test_check_adds_to_the_ci_page_only_with_the_flag(tmp_path, monkeypatch):
    page = tmp_path / "summary.md"
    page.write_text("Earlier step")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(page))
    TABLES["breach"].to_csv(tmp_path / "t.csv", index=False)
    words = ["check", str(tmp_path / "t.csv"), "--groups=sex", "--decision=hired"]
    assert (main(words), page.read_text()) == (0, "Earlier step")
    assert main([*words, "--gate"]) == 1
    assert page.read_text().startswith("Earlier step\n## Bias audit of t.csv: the gate failed")
