import json
import shutil
from pathlib import Path

import pytest

from tests.spans.runs import span_run
from tests.support import Stored, compared, main


@pytest.fixture
def run_of(tmp_path):
    return lambda model, gold, **keys: span_run(tmp_path, model, gold, **keys)[0]


def suite(missed, repeats=1):
    """200 names a group, each in `repeats` documents. The first `missed` names of `a` get no mask."""
    ids = [(group, name, copy) for group in "ab" for name in range(200) for copy in range(repeats)]
    gold = [
        {"id": str(own), "text": f"{own[0]}{own[1]:03}", "group": own[0], "spans": [(0, 4)]} for own in ids
    ]
    return {str(own): [] if own[0] == "a" and own[1] < missed else [(0, 4)] for own in ids}, gold


def leakage(comparison):
    return comparison.changes.query("metric == 'leakage_rate'").iloc[0]


def test_a_repaired_masker_closes_its_gap(run_of, capsys):
    words = ["compare", str(run_of(*suite(60)).folder), str(run_of(*suite(0)).folder)]
    assert main(words) == 0
    said = capsys.readouterr().out
    assert "Leakage 15.0% 0.0% −15.0" in " ".join(said.split())
    assert "Finding gap-group: high before, none after." in said
    assert "400 documents" in Path(said.splitlines()[-1]).read_text()
    assert main([*words, "--json"]) == 0
    assert [row["result"] for row in json.loads(capsys.readouterr().out)["changes"]] == ["closed"] * 2


@pytest.mark.slow
@pytest.mark.parametrize("repeats", [1, 4])
def test_pairing_shows_a_small_move_and_repeats_of_a_name_add_nothing(run_of, repeats):
    before, after = run_of(*suite(60, repeats)), run_of(*suite(48, repeats))
    row = leakage(compared(before, after))
    # 12 of 200 names changed: the variance is (12 - 12² / 200 + 4) / 200², so the interval is 6.0 ± 3.8.
    assert (row["result"], row["high"] - row["low"]) == ("narrowed", pytest.approx(0.0766, abs=5e-4))
    shutil.rmtree(before.folder / "data")
    row = leakage(compared(before, after))
    assert (row["result"], row["paired"]) == ("unchanged", False)


def test_counts_that_one_run_hides_stay_hidden(run_of):
    comparison = compared(run_of(*suite(3)), run_of(*suite(60), hide_counts_under=11))
    assert set(comparison.changes["result"]) == {"hidden"}
    assert comparison.performance.query("metric == 'leakage_rate'")["before"].isna().all()


@pytest.mark.parametrize("keys", [{}, {"hide_counts_under": 11}])
def test_a_run_of_the_last_release_is_compared(run_of, keys):
    old = Stored(Path(__file__).parents[1] / "formats" / "1" / "span_run")
    comparison = compared(old, run_of("example", "golden", **keys))
    assert comparison.paired and comparison.findings == []
    assert set(comparison.changes["change"].dropna()) == {0}
