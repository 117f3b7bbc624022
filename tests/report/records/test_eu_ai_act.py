import hashlib
import re
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from audit_lib import workbook as wb
from tests.report.records.runs import make_run, people, report, selected

MISSING = "MISSING: not given"
KEYS = {"decision": "flag", "label": "ill", "frameworks": "eu_ai_act", "model_version": "v7"}


def cell(sex, age, tp, fn, fp, tn):
    return [(sex, age, *box) for box in ((1, 1, tp), (1, 0, fn), (0, 1, fp), (0, 0, tn))]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    cells = [
        *cell("woman", 60, 26, 12, 4, 20),
        *cell("woman", 30, 130, 70, 20, 180),
        *cell("man", 30, 340, 72, 40, 360),
        *cell("man", 60, 80, 20, 10, 90),
    ]
    given = {
        "subgroups": {"SEX": "As registered."},
        "targets": {"tpr": {"reason": "Harm.", "source": "policy"}},
        "population_shares": {"sex": {"Woman": 48, "man": 50, "other": 2}},
        "data_gaps": {"disability": {"owner": "DPO", "due": "2030-01-31"}},
    }
    keys = {"groups": "sex,age", "bands": {"age": [50]}, "min_count": 50, "metrics": "selection_rate,tpr"}
    folder = tmp_path_factory.mktemp("eu")
    return make_run(folder, people("sex age ill flag", *cells), **KEYS, **keys, justifications=given)


def test_a_cell_is_flagged_on_each_metrics_own_denominator(run):
    table = run.load("eu_ai_act_intersections").set_index(["group", "metric"])
    tpr, selection = table.loc["woman+50+", "tpr"], table.loc["woman+50+", "selection_rate"]
    assert (tpr["numerator"], tpr["denominator"], tpr["flagged"]) == (26, 38, True)
    assert (tpr["low"], tpr["high"]) == pytest.approx((0.525, 0.809), abs=5e-4)
    assert pd.isna(tpr["result"])
    assert (selection["denominator"], selection["flagged"], selection["result"]) == (62, False, "pass")
    large = table.loc["man+under 50", "tpr"]
    assert (large["low"], large["high"]) == pytest.approx((0.786, 0.859), abs=5e-4)
    failing = table.loc["woman+under 50", "tpr"]
    assert (failing["disparity"], failing["result"]) == (pytest.approx(130 / 200 - 340 / 412), "fail")


def test_only_selected_metrics_pass_or_fail(run):
    table = run.load("eu_ai_act_results")
    assert set(table.dropna(subset="result")["metric"]) == {"selection_rate", "tpr"}
    assert table[table["metric"] == "fpr"]["disparity"].notna().any()


def test_the_register_says_how_many_more_records(run):
    # 38 positives in 62 records reach 50 at 82 records.
    gaps = run.load("eu_ai_act_data_gaps")
    assert ["sex+age", "woman+50+", "tpr", 38, 20] in gaps.iloc[:, :5].to_numpy().tolist()
    results = pd.concat([run.load("eu_ai_act_results"), run.load("eu_ai_act_intersections")])
    keys = ["attribute", "group", "metric"]
    flagged = results.loc[results["flagged"], keys].to_numpy().tolist()
    assert gaps.dropna(subset="metric")[keys].to_numpy().tolist() == flagged and len(flagged) > 5
    assert {"Race or ethnicity", "Disability"} <= set(gaps["attribute"])
    assert gaps[["action", "owner", "due"]].notna().all(axis=None)
    assert gaps.set_index("attribute").loc["Disability", ["owner", "due"]].tolist() == ["DPO", "2030-01-31"]
    assert "other" in set(gaps["group"])
    matrices = run.load("eu_ai_act_confusion").set_index("group")
    assert matrices.loc["woman+50+", ["tp", "fn", "fp", "tn"]].tolist() == [26, 12, 4, 20]


def file_hash(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def test_a_reason_that_was_not_given_is_missing(run):
    subgroups = run.load("eu_ai_act_subgroups").set_index("attribute")
    assert subgroups["reason"].to_dict() == {"sex": "As registered.", "age": MISSING}
    assert subgroups.loc["age", "coding"].startswith("Banded at 50")
    thresholds = run.load("eu_ai_act_thresholds").set_index(["metric", "threshold"])
    assert thresholds.loc[("tpr", "target"), ["reason", "source_level"]].tolist() == ["Harm.", "policy"]
    assert thresholds.loc[("tpr", "minimum"), ["value", "reason"]].tolist() == [50, MISSING]
    assert f"Intended purpose: {MISSING}" in report(run)


def test_every_sheet_and_file_names_the_protocol_the_data_and_the_model(run):
    digest = file_hash(run.params.data)
    book = openpyxl.load_workbook(run.folder / "records.xlsx")
    assert len(book.sheetnames) == 1 + 14 + 4
    for sheet in book:
        assert sheet["A2"].value == f"Protocol version 3 · data SHA-256 {digest} · model version v7"
    for path in run.folder.glob("metrics/eu_ai_act_*.csv"):
        assert path.read_text().splitlines()[1].endswith(f"3,{digest},v7")
    rows = list(book["8 Results by intersection"].values)
    assert any(row[:5] == ("sex+age", "woman+50+", "true positive rate", 26, 38) for row in rows)
    cells = {value for sheet in book for row in sheet.values for value in row if isinstance(value, str)}
    assert not {value for value in cells if re.fullmatch(r"[A-Za-z]+(_[a-z]+)+|tpr|fpr", value)}


def test_the_data_is_set_against_the_stated_population(run):
    table = run.load("eu_ai_act_representativeness").set_index("group")
    assert table.loc["woman", ["people", "share_of_population", "ratio"]].tolist() == pytest.approx(
        [462, 0.48, 462 / 1474 / 0.48]
    )
    assert table.loc[["other", "50+"], "remark"].tolist() == ["not in the data", MISSING]


def test_identity_is_missing_until_given_and_the_log_has_its_hash(run):
    facts = dict(run.load("eu_ai_act_provenance").to_numpy())
    assert {facts[item] for item in ("System", "Provider", "Author", "Approved by")} == {MISSING}
    assert facts["Output log SHA-256"] == file_hash(run.folder / "data" / "output_log.parquet")
    assert run.load("eu_ai_act_feedback_loops")["answer"].tolist() == [MISSING]


@pytest.mark.parametrize(
    "keys", [{}, {"adverse": True}, {"limits": {"impact_warning": 0.9, "equalised_odds": 0.07}}]
)
def test_every_limit_that_was_applied_is_recorded(tmp_path, keys):
    frame = people("sex age ill flag", *cell("a", 1, 400, 10, 10, 40), *cell("b", 1, 200, 200, 40, 40))
    run = make_run(tmp_path, frame, **KEYS, **keys, groups="sex")
    assert set(run.load("comparisons")["limit"].dropna()) | {0.6} <= set(
        run.load("eu_ai_act_thresholds")["value"]
    )


def test_mitigations_come_from_the_repairs(tmp_path):
    frame = people("race age ill flag", *cell("a", 1, 40, 40, 40, 40), *cell("b", 1, 40, 40, 40, 40))
    run = make_run(tmp_path, frame, **KEYS, groups="race")
    assert "No mitigation was tried" in report(run)
    assert run.load("eu_ai_act_special_categories").to_numpy().tolist() == [["race", MISSING]]
    assert run.load("eu_ai_act_conditions")["how_it_is_met"].tolist() == [MISSING] * 6
    names = [
        "repair",
        "attribute",
        "group",
        "reference",
        "measure",
        "before",
        "after",
        "change",
        "low",
        "high",
    ]
    sections = wb.conclude(run, [])
    run.save(
        repairs=pd.DataFrame(
            [["reweigh", "race", "b", "a", "tpr", -0.2, -0.05, 0.15, 0.1, 0.2]], columns=names
        ),
        repair_verdicts=pd.DataFrame({"repair": ["reweigh"], "verdict": ["cannot_say"]}),
    )
    assert "0.100 to 0.200" in sections.records().markup
    assert run.load("eu_ai_act_mitigations")[["change", "verdict_after"]].to_numpy().tolist() == [
        [0.15, "cannot_say"]
    ]


def test_users_text_stays_text_and_small_counts_stay_hidden(tmp_path):
    names = {"=1+1": (60, 50, 40, 30), "<script>x</script>": (61, 51, 41, 31), "_few\x07": (7, 23, 24, 25)}
    cells = [
        box for name, boxes in (names | {"z": (20, 20, 20, 20)}).items() for box in cell(name, 1, *boxes)
    ]
    given = {"intended_purpose": "<b>x</b>", "subgroups": {"sex": "=HYPERLINK(1)"}}
    run = make_run(
        tmp_path,
        people("sex age ill flag", *cells),
        **KEYS,
        groups="sex",
        hide_counts_under=11,
        justifications=given,
    )
    assert "<script>" not in report(run) and "<b>" not in report(run) and "&lt;script&gt;" in report(run)
    book = openpyxl.load_workbook(run.folder / "records.xlsx")
    every = [one for sheet in book for row in sheet.iter_rows() for one in row]
    assert {"=1+1", "=HYPERLINK(1)"} <= {one.value for one in every}
    assert "f" not in {one.data_type for one in every}
    rows = [row for sheet in book for row in sheet.values if "_few?" in row]
    assert rows and not {7, 23, 24, 25, 7 / 30} & {value for row in rows for value in row}
    assert "7 of 30" not in report(run)


def test_a_table_without_labels_says_what_it_cannot_give(tmp_path):
    frame = people("sex age ill flag", *cell("a", 1, 40, 40, 40, 40))
    run = make_run(tmp_path, frame, **KEYS | {"label": None}, groups="sex")
    assert "no confusion matrices" in report(run) and "only one attribute" in report(run)
    assert run.load("eu_ai_act_metrics").set_index("metric").loc["tpr", "use"] == "not computable"


@pytest.fixture(scope="module")
def masked(tmp_path_factory):
    rows = selected(F=(200, 400), M=(260, 520), X=(2, 5), unknown=(13, 25))
    keys = {"groups": "sex", "decision": "hired", "frameworks": "eu_ai_act,nyc_ll144"}
    stated = {"population_shares": {"sex": {"F": 0.5, "M": 0.4}}}
    return make_run(
        tmp_path_factory.mktemp("masked"), rows, **keys, justifications=stated, hide_counts_under=11
    )


def test_one_hidden_group_leaves_the_others_their_shares_and_stated_fractions_stand(masked):
    table = masked.load("eu_ai_act_representativeness").set_index("group")
    assert table.loc["F", ["share_of_data", "share_of_population"]].tolist() == pytest.approx(
        [400 / 950, 0.5]
    )
    assert pd.isna(table.loc["X", "share_of_data"]) and "stays in the base" in report(masked)


def test_those_who_gave_no_answer_are_not_passed_or_recruited_or_left_unmentioned(masked):
    book = openpyxl.load_workbook(masked.folder / "records.xlsx")
    (sheet,) = (sheet for sheet in book if sheet.title.endswith(" Impact ratios"))
    assert "not judged: not disclosed" in next(row for row in sheet.values if row[1] == "unknown")
    assert "gave no answer" in masked.load("eu_ai_act_data_gaps").set_index("group").loc["unknown", "action"]
    assert "by sex, a hidden number" in report(masked, "nyc_ll144_summary.html")
