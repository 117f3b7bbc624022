"""What a data scientist does between the cells."""

import ast
import json
import re

import nbformat
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import audit_lib
from audit_lib import InputError
from audit_lib import workbook as wb
from tests.explain.steps import decide, measure
from tests.internals import kernels_replaced_by
from tests.support import (
    ROOT,
    confusion_rows,
    gate_of,
    insert_cell,
    main,
    new_run,
    one,
    visible_text,
    work_through,
)

NOTEBOOKS = sorted(ROOT.glob("notebooks/**/0*.ipynb"))
KEYS = {"real_groups": ["NA"], "groups": ["sex", "site"], "decision": "hired", "label": "able"}


def applicants():
    """Women at site 01 are hired half as often as everyone else."""
    cells = [(sex, site) for sex in ("f", "m") for site in ("01", "NA")]
    frame = pd.DataFrame([cell for cell in cells for _ in range(2000)], columns=["sex", "site"])
    rank = np.arange(len(frame))
    share = np.where((frame["sex"] == "f") & (frame["site"] == "01"), 1, 2)
    return frame.assign(hired=(rank % 4 < share).astype(int), able=rank // 4 % 2, age=20 + rank % 50)


def opened(folder, frame, **keys):
    frame.to_csv(folder / "people.csv", index=False)
    return wb.open_run(str(new_run(folder, data=str(folder / "people.csv"), **keys).folder))


def counted(run, edit=None):
    rows = wb.read_rows(run)
    wb.keep_rows(run, edit(wb.to_frame(run, rows)) if edit else rows)
    wb.decide(run, wb.load_model(run))
    cells = wb.group_by(run)
    return cells, wb.count(run, cells)


def whole_report(run):
    report = wb.conclude(run, wb.find(run))
    sections = re.findall(r"\breport\.(\w+)\(\)", (ROOT / "notebooks/05_write_findings.ipynb").read_text())
    return report, visible_text("".join(getattr(report, name)().markup for name in sections))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_imports_nothing_of_ours_but_the_workbook(path):
    code = "\n".join(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code")
    imports = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Import | ast.ImportFrom)]
    ours = [line for line in map(ast.unparse, imports) if "audit_lib" in line]
    assert ours == ["from audit_lib import workbook as wb"]
    assert set(re.findall(r"\bwb\.(\w+)", code)) <= set(wb.__all__)


def test_every_name_is_documented():
    page = (ROOT / "docs/notebooks.md").read_text()
    assert [name for name in wb.__all__ if f"`{name}(" not in page or not getattr(wb, name).__doc__] == []


def test_the_steps_give_what_check_gives_in_any_order_of_rows(tmp_path):
    run = opened(tmp_path, applicants(), **KEYS)
    cells, counts = counted(run)
    rates = wb.rates(counts.sample(frac=1, random_state=0), run.params).sort_values("value")
    gaps = wb.compare(rates, run.params).sort_values("value")
    audit, expected = wb.save_audit(run, cells, rates, gaps), audit_lib.check(applicants(), **KEYS)
    assert one(gaps, kind="gap", attribute="sex", metric="selection_rate").difference == -0.125
    assert (audit.warnings, audit.verdicts) == ((), expected.verdicts)
    pd.testing.assert_frame_equal(audit.rates, expected.rates)
    assert isinstance(wb.plot_rates(rates.query("metric == 'tpr'")), Figure)


@pytest.mark.parametrize(
    ("edit_rates", "edit_gaps"),
    [
        ("attribute == 'site' and group != '01'", "kind == kind"),
        ("attribute == 'sex+site' and group != 'f+01'", "kind == kind"),
        ("metric == 'accuracy'", "kind == kind"),
        ("metric == metric", "status != 'fail' and status != 'warning' and status != 'critical'"),
    ],
)
def test_dropping_the_bad_news_is_no_pass(tmp_path, edit_rates, edit_gaps):
    def edited(run, series):
        cells, counts = counted(run)
        rates = wb.rates(counts, run.params).query(edit_rates)
        wb.save_audit(run, cells, rates, wb.compare(rates, run.params).query(edit_gaps))
        assert "analyst changed" in whole_report(run)[1]

    with kernels_replaced_by(edited):
        result = audit_lib.audit(applicants(), outputs=tmp_path, **KEYS)
    assert result.verdict == "cannot_say"
    with pytest.raises(AssertionError, match="analyst changed"):
        result.assert_passes()
    assert not gate_of(result).passed


def test_dropping_the_group_that_leaks_does_not_pass_the_gate(tmp_path):
    run = wb.open_span_run(str(new_run(tmp_path, gold="golden", model="example").folder))
    wb.read_gold(run)
    wb.mask(run, model=None)
    coverage = wb.load_coverage(run)
    rates = wb.rates(wb.count(run, coverage), run.params)
    best = rates.query("metric == 'leakage_rate' and segment.isna()").nsmallest(2, "value")["group"]
    rates = rates[rates["group"].isin(best)]
    (reason,) = wb.save_audit(run, coverage, rates, wb.compare(rates, run.params)).gate_reasons
    assert "The analyst changed" in reason


def test_documents_with_no_spans_get_a_report(tmp_path):
    (tmp_path / "gold.jsonl").write_text('{"id": "a", "text": "Nobody.", "gold_spans": []}')
    worked = work_through(tmp_path, gold=str(tmp_path / "gold.jsonl"), model="example")
    assert worked.conclusion.verdict == "cannot_say"
    assert "no gold identifiers" in worked.report


def test_a_group_keeps_its_size_where_only_its_errors_are_hidden(tmp_path):
    rows = confusion_rows(a=(50, 3, 40, 60), b=(50, 30, 40, 60))
    run = opened(tmp_path, rows, groups=["g"], decision="p", label="y", count="n", hide_counts_under=11)
    cells, counts = counted(run)
    rates = wb.rates(counts, run.params)
    wb.save_audit(run, cells, rates, wb.compare(rates, run.params))
    saved = one(run.load("confusion"), group="a")
    assert (saved.people, saved.selected, np.isnan(saved.fn)) == (153, 90, True)


def test_a_frame_left_as_it_is_gives_the_same_counts(tmp_path):
    run = opened(tmp_path, applicants(), **KEYS)
    pd.testing.assert_frame_equal(counted(run, lambda rows: rows)[1], counted(run)[1])


def test_a_derived_column_is_audited_and_the_report_says_so(tmp_path):
    run = opened(tmp_path, applicants(), groups=["older"], decision="hired")
    cells, counts = counted(run, lambda rows: rows.assign(older=rows["age"] >= 45).query("site == 'NA'"))
    assert wb.confusion(counts)[["group", "people"]].to_numpy().tolist() == [["false", 2000], ["true", 2000]]
    assert re.search(r"Added: older.*4,000\D*8,000", cells.notes[-1])
    # The log still names each record by its row in the file.
    assert pd.read_parquet(run.data("output_log.parquet"))["record"].min() == 2001


def test_rows_about_people_are_neither_shown_nor_saved(tmp_path):
    run = opened(tmp_path, applicants().assign(name="Ann Lee"), **KEYS)
    rows = wb.to_frame(run, wb.read_rows(run))
    assert "Ann Lee" not in wb.show(rows.sort_values("age").head()).markup + wb.show(rows["name"]).markup
    assert "44.5" in wb.show(rows.groupby("sex")["age"].mean()).markup
    with pytest.raises(InputError, match="rows about people"):
        run.save(mine=rows.reset_index())


@pytest.mark.parametrize(
    "reshape",
    [
        lambda rows: rows.reset_index(drop=True),
        lambda rows: rows.merge(pd.DataFrame({"site": ["01"], "town": ["Ely"]})),
        lambda rows: rows.sort_values("pay", ignore_index=True)[["sex", "age", "pay"]],
        lambda rows: rows.set_index("name")["hired"],
        lambda rows: rows.set_index("name").head().T,
        lambda rows: rows.head().T,
        lambda rows: rows.iloc[0],
    ],
)
def test_people_are_known_without_their_row_numbers(tmp_path, reshape):
    people = applicants().assign(name=[f"Ann {n}" for n in range(8000)], pay=np.arange(8000) + 70_001)
    run = opened(tmp_path, people, **KEYS)
    rows = wb.to_frame(run, wb.read_rows(run))
    shown = visible_text(wb.show(reshape(rows)).markup)
    assert "about people, not shown" in shown and not re.search(r"Ann|70,?001", shown)
    with pytest.raises(InputError, match="rows about people"):
        run.save(mine=reshape(rows))
    by_group = rows.groupby(["sex", "site", "hired"], as_index=False)
    run.save(
        a=by_group.size(), b=by_group["pay"].mean(), c=rows.describe(), d=rows.isna().sum(), e=rows.dtypes
    )


def test_tables_may_be_indexed_between_the_steps_but_groups_not_merged(tmp_path):
    run = opened(tmp_path, applicants(), **KEYS)
    cells, counts = counted(run)
    rates = wb.rates(counts.set_index("group"), run.params).set_index(["attribute", "group"])
    audit = wb.save_audit(run, cells, rates, wb.compare(rates, run.params).set_index("metric"))
    assert (audit.warnings, audit.verdicts) == ((), audit_lib.check(applicants(), **KEYS).verdicts)
    with pytest.raises(InputError, match=r"site 01 has \w+ twice.*`coding`"):
        wb.rates(counts.replace({"group": {"NA": "01"}}), run.params)
    with pytest.raises(InputError, match="lacks 'effective'"):
        wb.rates(counts.drop(columns="effective"), run.params)


def test_a_table_is_shown_under_its_own_headings(tmp_path):
    opened(tmp_path, applicants(), **KEYS)
    table = pd.DataFrame([[1, 20, 30]], columns=["NA", "count", "count"])
    assert visible_text(wb.show(table).markup) == "NA Count Count 1 20 30"


def test_small_counts_stay_hidden_whatever_is_done_to_a_table(tmp_path):
    few = pd.DataFrame({"sex": ["x"] * 7 + ["y"] * 137, "site": "01", "hired": 1, "able": 1, "age": 30})
    run = opened(
        tmp_path, pd.concat([applicants(), few]), groups=["sex"], decision="hired", hide_counts_under=11
    )
    _, counts = counted(run)
    assert one(counts, group="y").denominator == 137
    by_hand = wb.to_frame(run, wb.read_rows(run))["sex"].value_counts()
    for table in (counts, counts[["group", "denominator"]], counts.groupby("group")["people"].sum(), by_hand):
        run.save(mine=table)
        for text in (visible_text(wb.show(table).markup), (run.folder / "metrics/mine.csv").read_text()):
            assert not re.search(r"\b(7|137)\b", text)
            assert re.search(r"\b4,?000\b", text)


@pytest.fixture
def with_three(tmp_path):
    """Three people of sex x earn 77,777 each."""
    people = applicants().assign(pay=np.arange(8000) + 20_000.5)
    few = people.head(3).assign(sex="x", pay=77_777.25)
    return opened(tmp_path, pd.concat([people, few]), groups=["sex"], decision="hired", other_fields=["pay"])


def shared_forms(run, table):
    run.save(mine=table)
    return visible_text(wb.show(table).markup), (run.folder / "metrics/mine.csv").read_text()


def test_a_small_groups_result_is_hidden_before_anything_is_counted(with_three):
    rows = wb.to_frame(with_three, wb.read_rows(with_three))
    by_sex = rows.groupby("sex")["pay"].max()
    for table in (by_sex, by_sex.reset_index(), rows.pivot_table("pay", "hired", "sex", "max")):
        for text in shared_forms(with_three, table):
            assert not re.search("77,?777", text) and re.search("27,?99", text)


def test_the_sample_shares_no_person_and_no_small_group(with_three):
    rows = measure(decide(with_three)).rows
    for text in shared_forms(with_three, rows.fields.groupby(rows.group("sex")).max()):
        assert not re.search("77,?777", text) and re.search(r"2[78],?\d{3}", text)
    for people in (rows.fields.nlargest(1, "pay"), rows.stored.tail(3).reset_index()):
        assert "777" not in visible_text(wb.show(people).markup)
        with pytest.raises(InputError, match="rows about people"):
            with_three.save(mine=people)


def test_a_small_cell_of_two_large_groups_is_hidden(tmp_path):
    """Of the 100 people in the legal team, two are women, who earn 77,777 each."""
    people = pd.DataFrame(
        {"sex": ["f", "m"] * 500, "team": "sales", "pay": 30_000.25, "hired": [0, 0, 1, 1] * 250}
    )
    people.loc[people.index[people["sex"] == "m"][:98], "team"] = "legal"
    people.loc[[0, 2], ["team", "pay"]] = "legal", 77_777.25
    run = opened(tmp_path, people, groups=["sex"], decision="hired", other_fields=["team", "pay"])
    rows = wb.to_frame(run, wb.read_rows(run))
    means = rows.groupby(["team", "sex"])["pay"].mean()
    for table in (means, means.reset_index(), rows.pivot_table("pay", "team", "sex", ["mean", "count"])):
        for text in shared_forms(run, table):
            assert not re.search("77,?777", text) and re.search("30,?000", text)


def test_the_samples_people_are_known_without_their_row_numbers(tmp_path):
    paid = applicants().assign(pay=np.arange(8000) + 20_000.5)
    run = opened(tmp_path, paid, groups=["sex"], decision="hired", other_fields=["pay", "age"])
    rows = measure(decide(run)).rows
    people = rows.fields.assign(sex=rows.group("sex"))
    for table in (
        people.nlargest(3, "pay").reset_index(drop=True),
        people.sort_values("pay", ignore_index=True),
    ):
        assert "rows about people" in visible_text(wb.show(table).markup)


OWN_CHECK = """rows = sample.rows.fields.assign(chosen=sample.rows.fact("decision"))
table = rows.groupby("branch")["chosen"].agg(people="size", share="mean")
wb.add_finding(run, title="Two <branches>", claim="They differ.", severity="high", table=table)"""


@pytest.fixture(scope="module")
def edited_run(tmp_path_factory):
    """One run on real kernels, of notebooks with a change in many cells. The data shows no gap."""
    folder = tmp_path_factory.mktemp("edited")
    people = applicants().assign(name="Ann Lee", branch=["Leeds"] * 7993 + ["Wick"] * 7)
    people.to_csv(folder / "people.csv", index=False)
    keys = {"data": "people.csv", "groups": ["older"], "decision": "hired", "other_fields": ["branch"]}
    (folder / "p.yaml").write_text(json.dumps(keys | {"hide_counts_under": 11, "notebooks": "."}))
    edits = {
        "read": 'rows = wb.to_frame(run, rows)\nrows["older"] = rows["age"] >= 45\nrows.head()',
        "notes": "rows.head().style",
        "analyst": 'own = [wb.analyst_finding(title="No appeals", claim="No log.", severity="medium")]',
        "audit": 'run.save(by_site=counts.set_index("group")["people"].rename({"true": "01"}))',
        "screen": 'wb.show(run.load("by_site").plot.barh(), "My <b>plot</b>")',
        "records": 'wb.show(run.load("by_site").loc[["01"]], "My table")',
        "probe-model": "probe_model.set_params(n_estimators=20)",
    }
    for path in ROOT.glob("notebooks/0*.ipynb"):
        notebook = nbformat.read(path, 4)
        for cell in notebook.cells:
            cell.source += f"\n{edits[cell.id]}" if cell.id in edits else ""
        nbformat.write(notebook, folder / path.name)
    insert_cell(folder / "04_diagnose_mechanisms.ipynb", "own-checks", OWN_CHECK)
    assert main(["run", str(folder / "p.yaml"), "--outputs", str(folder / "outputs"), "--gate"]) == 1
    return folder / "outputs/latest"


@pytest.mark.slow
def test_edits_in_real_notebooks_reach_the_report_and_no_row_does(edited_run):
    report = (edited_run / "report.html").read_text()
    for words in ("No appeals", "Action needed", "My &lt;b&gt;plot", "My table", "Added: older."):
        assert words in report
    assert report.count("<img") == report.count("<figure")
    assert "5 rows about people, not shown" in (edited_run / "notebooks/01_build_dataset.html").read_text()
    assert not [path for path in edited_run.glob("notebooks/*") if "Ann Lee" in path.read_text()]


@pytest.mark.slow
def test_a_check_in_one_cell_reaches_the_report_and_fails_the_audit(edited_run):
    conclusion = json.loads((edited_run / "findings.json").read_text())
    (finding,) = (one for one in conclusion["findings"] if one["severity"] in ("high", "critical"))
    assert conclusion["verdict"] == "do_not_deploy"
    assert (finding["title"], finding["source"]) == ("Two <branches>", "analyst")
    page = "notebooks/04_diagnose_mechanisms.html"
    cells = nbformat.read((edited_run / page).with_suffix(".ipynb"), 4).cells
    (cell,) = (one for one in cells if one.source == OWN_CHECK)
    link, file = finding["evidence"]
    assert link == f"{page}#cell-id={cell.id}"
    assert f'id="cell-id={cell.id}"' in (edited_run / page).read_text()
    assert pd.read_csv(edited_run / file)["people"].dropna().tolist() == [7993]
    assert ["people, Leeds", "7,993"] in finding["figures"] and "Wick" not in str(finding["figures"])
    report = (edited_run / "report.html").read_text()
    assert f'href="{link.replace("#cell-id=", "#finding-1-")}"' in report and "<branches>" not in report
    assert "Leeds 7,993" in visible_text(report) and "Wick hidden" in visible_text(report)
    assert main(["verify", str(edited_run)]) == 0


def test_a_high_finding_among_the_analyst_s_own_fails_the_audit(tmp_path):
    run = opened(tmp_path, applicants().query("site == 'NA'"), groups=["sex"], decision="hired")
    cells, counts = counted(run)
    rates = wb.rates(counts, run.params)
    assert wb.save_audit(run, cells, rates, wb.compare(rates, run.params)).verdict == "no_gap_found"
    own = wb.analyst_finding(title="No appeals", claim="None is logged.", severity="high")
    assert wb.conclude(run, [*wb.find(run), own]).conclusion.verdict == "do_not_deploy"
