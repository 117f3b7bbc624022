import json

import pytest

from tests.support import main


@pytest.fixture
def files(trial, write):
    masks, gold = trial(a=(40, 20), b=(40, 0))
    saved = [{"id": own, "spans": spans} for own, spans in masks.items()]
    return [str(write("gold.jsonl", gold)), "--predictions", str(write("masks.jsonl", saved[1:]))]


def test_json_has_the_results_keys_and_no_identifier(files, capsys):
    assert main(["spans", *files, "--json"]) == 0
    printed = capsys.readouterr()
    result = json.loads(printed.out)
    assert (result["per_group"]["a"]["leakage_rate"], result["per_group"]["b"]["recall"]) == (0.5, 1)
    assert (result["leakage_disparity"], result["worst_group"], result["worst_group_leakage"]) == (
        0.5,
        "a",
        0.5,
    )
    assert list(result["rates"][0])[:5] == ["attribute", "group", "metric", "numerator", "denominator"]
    assert "a-PERSON-0" in printed.err
    assert "Zebulonq" not in printed.out + printed.err


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ([], 1),
        (["--max-disparity", "0.5"], 0),
        (["--max-disparity", "1", "--max-leakage", "0.4"], 1),
        (["--model", "x"], 2),
    ],
)
def test_exit_status(files, flags, status):
    assert main(["spans", *files, "--gate", *flags]) == status


def test_the_table_puts_the_worst_group_first(files, capsys):
    main(["spans", *files, "--reference", "group=b"])
    first, second = (line.split() for line in capsys.readouterr().out.splitlines()[4:6])
    assert (first[:3], first[-3], second[:3]) == (["a", "40", "50.0%"], "exceeds", ["b", "40", "0.0%"])


def test_a_function_in_a_file_may_print(files, tmp_path, capsys):
    (tmp_path / "masker.py").write_text("def mask(text):\n    print('working')\n    return [(4, 10)]\n")
    main(["spans", files[0], "--model", f"{tmp_path}/masker.py:mask", "--json"])
    assert json.loads(capsys.readouterr().out)["worst_group_leakage"] == 0.25


def test_masks_must_come_from_somewhere(capsys):
    assert main(["spans", "golden"]) == 2
    assert "--predictions FILE or --model NAME" in capsys.readouterr().err


def test_a_group_with_a_small_count_has_no_figure_in_the_table(trial, write, capsys):
    masks, gold = trial(a=(47, 3), b=(53, 20), c=(60, 0))
    saved = write("masks.jsonl", [{"id": own, "spans": spans} for own, spans in masks.items()])
    main(["spans", str(write("gold.jsonl", gold)), "--predictions", str(saved), "--hide-counts-under", "10"])
    said = capsys.readouterr().out
    assert ["a", "hidden"] in [line.split() for line in said.splitlines()]
    # 3 of 47 is 6.4%.
    assert "6.4" not in said and "47" not in said
