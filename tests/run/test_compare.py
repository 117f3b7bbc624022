import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.measure.test_combined_keys import PAY, payroll
from tests.report.records.runs import gap, make_run, people
from tests.support import ROOT, compared, main

# The new model hires 30 women whom the old one turned down, and turns down 5.
CELLS = [
    ("m", 1, 1, 300),
    ("m", 0, 0, 300),
    ("f", 1, 1, 190),
    ("f", 0, 1, 30),
    ("f", 1, 0, 5),
    ("f", 0, 0, 275),
]
TABLE = people("sex old new", *CELLS).rename_axis("ref").reset_index()
SCORED = [(1, 0.9, 0.9, 60), (1, 0.9, 0.1, 20), (1, 0.1, 0.1, 20), (0, 0.1, 0.1, 100)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("compare")


@pytest.fixture(scope="module")
def before(folder):
    return make_run(folder, TABLE, [gap("sex", title="<i>A gap</i>")], groups="sex", decision="old", id="ref")


def gap_row(comparison):
    return comparison.changes.query("kind == 'gap'").iloc[0]


def test_the_same_file_is_paired_in_the_terminal_the_page_and_json(folder, before, capsys):
    after = make_run(folder, TABLE, groups="sex", decision="new")
    words = ["compare", str(before.folder), str(after.folder)]
    assert main(words) == 0
    said = capsys.readouterr().out
    assert "paired with itself" in said and "Finding gap-sex: high before, none after." in said
    # (30 + 5 + 2 - 25² / 500) / 500² + 2 / 600² is the variance, so the interval is 5.0 ± 2.4.
    row = "sex f m selection rate −11.0 −6.0 +5.0 +2.6 to +7.4 CLOSED, within its limit, not certain"
    assert row in [" ".join(line.split()) for line in said.splitlines()]
    page = Path(said.splitlines()[-1]).read_text()
    assert "+2.6 to +7.4" in page and "&lt;i&gt;A gap" in page
    assert main([*words, "--json"]) == 0
    assert {
        row["result"] for row in json.loads(capsys.readouterr().out)["changes"] if row["kind"] != "harm"
    } == {"closed"}
    assert main(["verify", str(after.folder)]) == 0


def test_another_file_is_paired_by_id_in_any_order(folder, before):
    shuffled = TABLE.sample(frac=1, random_state=0).assign(score=lambda rows: rows["new"] * 0.9)
    after = make_run(folder, shuffled, groups="sex", score="score", threshold=0.5, id="ref")
    row = gap_row(compared(before, after))
    assert row["paired"] and (row["low"], row["high"]) == pytest.approx((0.026, 0.074), abs=5e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "keys", "why"),
    [
        (TABLE[::-1], {}, "do not both name an `id`"),
        (TABLE[1:], {"id": "ref"}, "the same records"),
        (TABLE.assign(ref=TABLE["ref"].to_numpy()[::-1]), {"id": "ref"}, "the same records"),
        (TABLE.assign(ref=TABLE["ref"] // 2), {"id": "ref"}, "`cluster`"),
        (TABLE, {"coding": {"sex": {"f": "m", "m": "f"}}}, "group or label the records differently"),
    ],
)
def test_other_records_are_not_paired(folder, before, table, keys, why):
    comparison = compared(before, make_run(folder, table, groups="sex", decision="new", **keys))
    assert not comparison.paired and why in comparison.basis
    assert gap_row(comparison)["high"] - gap_row(comparison)["low"] > 0.16


def test_ids_that_repeat_in_both_runs_pair_nothing(folder):
    table, keys = TABLE.assign(ref=TABLE["ref"] // 2), {"groups": "sex", "id": "ref"}
    comparison = compared(
        make_run(folder, table, decision="old", **keys), make_run(folder, table[::-1], decision="new", **keys)
    )
    assert not comparison.paired and "ids repeat" in comparison.basis


def test_a_run_without_its_data_is_compared_unpaired(folder, before):
    after = make_run(folder, TABLE, groups="sex", decision="new", targets=0.05)
    shutil.rmtree(after.folder / "data")
    comparison = compared(before, after)
    assert "no data folder" in comparison.basis and "differ in targets" in comparison.cautions[0]
    assert gap_row(comparison)[["limit", "result"]].tolist() == [0.05, "unchanged"]
    assert re.search(r"After:[^.]*“new”[^.]*favourable", comparison.page)


def test_what_either_run_hides_stays_hidden(folder):
    table = people("sex old new", *CELLS, ("x", 1, 1, 3), ("x", 0, 0, 37), ("y", 1, 1, 30), ("y", 0, 0, 30))
    open_run = make_run(folder, table, groups="sex", decision="old")
    changes = compared(
        open_run, make_run(folder, table, groups="sex", decision="new", hide_counts_under=11)
    ).changes
    hidden = changes[changes["group"] == "x"]
    assert set(hidden["result"]) == {"hidden"} and hidden[["before", "after", "change"]].isna().all(axis=None)
    assert changes.query("group == 'f' and kind == 'gap'")["result"].tolist() == ["closed"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"adverse": True}, "differ in `adverse`"),
        ({"groups": "old"}, "share no attribute"),
    ],
)
def test_runs_that_cannot_be_compared_are_refused(folder, before, capsys, keys, message):
    after = make_run(folder, TABLE, **{"groups": "sex", "decision": "new"} | keys)
    assert main(["compare", str(before.folder), str(after.folder)]) == 2
    assert message in capsys.readouterr().err


def test_a_run_of_decisions_is_not_compared_with_one_of_spans(before, capsys):
    assert main(["compare", str(before.folder), str(ROOT / "tests/formats/1/span_run")]) == 2
    assert "de-identification" in capsys.readouterr().err


def test_altered_metrics_are_refused(folder, before, capsys):
    after = make_run(folder, TABLE, groups="sex", decision="new")
    after.save(rates=after.load("rates").assign(numerator=1))
    assert main(["compare", str(before.folder), str(after.folder)]) == 2
    assert "metrics/rates.csv" in capsys.readouterr().err


def test_performance_stands_beside_the_gaps(folder, capsys):
    table = people("sex y old new", *[(sex, *cell) for sex in "fm" for cell in SCORED])
    keys = {"groups": "sex", "label": "y", "threshold": 0.5}
    champion, challenger = (make_run(folder, table, score=name, **keys) for name in ("old", "new"))
    found = compared(champion, challenger).performance.set_index("metric")
    assert found.loc["tpr", ["before", "after"]].tolist() == pytest.approx([0.8, 0.6])
    # With two scores, AUC is the mean of the true positive and true negative rates.
    assert found.loc["auc", ["before", "after", "change"]].tolist() == pytest.approx([0.9, 0.8, -0.1])
    assert main(["compare", str(champion.folder), str(challenger.folder)]) == 0
    assert "AUC, by the label 0.900 0.800 −0.100" in " ".join(capsys.readouterr().out.split())


def test_performance_against_different_labels_has_no_change(folder, capsys):
    table = people("sex y old new", *[(sex, *cell) for sex in "fm" for cell in SCORED])
    table["paid"] = (table["old"] > 0.5).astype(int)
    keys = {"groups": "sex", "score": "old", "threshold": 0.5}
    runs = [make_run(folder, table, label=name, **keys) for name in ("y", "paid")]
    found = compared(*runs).performance
    assert found.dropna(subset="change")["metric"].tolist() == ["selection_rate"]
    assert main(["compare", *(str(run.folder) for run in runs)]) == 0
    assert "AUC, by the label (“y”, then “paid”) 0.900 1.000 T" in " ".join(capsys.readouterr().out.split())


def test_a_check_that_one_run_skipped_was_not_tested(folder, before):
    found = [gap("sex", id="proxy-sex", kind="proxy"), gap("sex", metric="tpr", id="gap-tpr")]
    after = make_run(folder, TABLE, found, groups="sex", decision="new")
    said = {one["id"]: one["before"] for one in compared(before, after).findings}
    assert (said["proxy-sex"], said["gap-tpr"]) == ("not tested", "not tested")


def test_runs_with_no_groups_in_common_do_not_pass_the_gate(folder, before, capsys):
    after = make_run(folder, TABLE.replace({"f": "women", "m": "men"}), groups="sex", decision="new")
    assert main(["compare", str(before.folder), str(after.folder), "--gate"]) == 1
    assert "Only in the second run" in "".join(capsys.readouterr())


def test_a_ratio_that_both_runs_pass_is_not_past_its_limit(folder):
    flagged = {"m": (200, 200), "f": (210, 210), "": (130, 104)}
    cells = [
        (sex, *cell)
        for sex, (old, new) in flagged.items()
        for cell in ((1, 1, new), (1, 0, old - new), (0, 0, 1000 - old))
    ]
    table = people("sex old new", *cells)
    runs = [make_run(folder, table, groups="sex", decision=name, adverse=True) for name in ("old", "new")]
    harm = compared(*runs).changes.query("kind == 'harm' and group == 'unspecified'").iloc[0]
    assert (harm["before"], harm["after"]) == pytest.approx((0.65, 0.52))
    assert not harm["was_past"] and not harm["is_past"]


def test_the_gate_fails_on_a_markup_that_only_the_adjusted_gap_shows(tmp_path, capsys):
    draws = np.random.default_rng(0)
    table = pd.DataFrame(
        {"race": draws.choice(["a", "b"], 3000, p=[0.6, 0.4]), "risk": draws.normal(size=3000)}
    )
    table["rate"] = 8 + 2 * table["risk"] + draws.normal(0, 0.1, 3000)
    keys = {"groups": "race", "amount": "rate", "controls": "risk", "adverse": True}
    marked_up = table.assign(rate=table["rate"] + 0.1 * (table["race"] == "b"))
    before, after = (str(make_run(tmp_path, rows, **keys).folder) for rows in (table, marked_up))
    assert main(["compare", before, after, "--gate", "--json"]) == 1
    said = capsys.readouterr()
    results = {row["scope"]: row["result"] for row in json.loads(said.out)["changes"]}
    assert results == {"": "unchanged", "at equal risk": "opened"} and "at equal risk" in said.err
    assert main(["compare", after, before, "--gate"]) == main(["compare", before, before, "--gate"]) == 0


def test_the_gate_fails_on_a_new_finding_that_no_compared_gap_stands_for(tmp_path, capsys):
    even = people("sex hired", *((sex, hired, 500) for sex in "fm" for hired in (0, 1)))
    found = [gap("sex", id="latest-sex", kind="latest")]
    before, after = (
        str(make_run(tmp_path, even, own, groups="sex", decision="hired").folder) for own in ([], found)
    )
    assert main(["compare", before, after, "--gate"]) == 1
    assert "latest-sex" in capsys.readouterr().err
    assert main(["compare", after, after, "--gate"]) == main(["compare", after, before, "--gate"]) == 0


def test_runs_of_different_things_say_so(folder, before, capsys):
    other = make_run(folder, TABLE, groups="sex", decision="new", name="promotions")
    assert main(["compare", str(before.folder), str(other.folder)]) == 0
    assert "'audit', then 'promotions'" in capsys.readouterr().out


def test_the_gate_fails_on_a_recent_gap_that_has_moved_to_another_site(tmp_path, capsys):
    """At one site of six, women are 25 points behind in the last 3 months of 12."""
    at = np.arange(6 * 12 * 2 * 100)
    rows = pd.DataFrame({"site": at % 6, "month": at // 6 % 12 + 1, "sex": np.where(at // 72 % 2, "f", "m")})
    rows["date"] = [f"2025-{month:02}-01" for month in rows["month"]]
    keys = {"groups": "sex", "decision": "hired", "by": "site", "time": "date"}

    def behind_at(site):
        behind = (rows["site"] == site) & (rows["month"] > 9) & (rows["sex"] == "f")
        table = rows.assign(hired=at // 144 < 50 - 25 * behind)
        return str(make_run(tmp_path, table, [gap("sex", id="latest-sex", kind="latest")], **keys).folder)

    before, after = behind_at(0), behind_at(1)
    assert main(["compare", before, before, "--gate"]) == 0
    assert main(["compare", before, after, "--gate"]) == 1
    assert "(1 from 2025-10 to 2025-12)" in capsys.readouterr().err


def test_the_gate_goes_by_the_adjusted_pay_gap(tmp_path):
    fair, demoted = payroll(), payroll(demoted=True)
    demoted["grade"] -= demoted["woman"]
    demoted["pay"] -= 4000 * demoted["woman"]
    cut = fair.assign(pay=fair["pay"] - 2000 * fair["woman"])
    before, *later = (str(make_run(tmp_path, one, **PAY).folder) for one in (fair, demoted, cut))
    assert [main(["compare", before, one, "--gate"]) for one in later] == [0, 1]
