"""Names swapped into texts, in `check` and through the notebooks."""

import re

import numpy as np
import pandas as pd
import pytest

from audit_lib import InputError, check
from tests.explain.steps import found
from tests.measure.test_twins import KEYS, pairs
from tests.support import gate_of, load_params, main, new_run, one, params_of, work_through

NAMES = {"A": ["Ann", "Amy", "Ada", "Ava", "Aoife"], "B": ["Béa", "Bo", "Bree", "Blair", "B'Elanna"]}
SWAP = {"column": "cv", "names": NAMES}
TEXTS = pd.DataFrame({"job": "cook", "cv": [f"{{name}} zebra {at} of 200" for at in range(200)]})
MODEL = """
def score(rows):
    merit = rows["cv"].str.split().str[2].astype(float) / 200
    return (merit - 0.1 * rows["cv"].str.startswith("B")).clip(0, 1)
"""


def model(penalised=(), by=0.1, noise=0.0):
    draws = np.random.default_rng(0)

    def score(rows):
        words = rows["cv"].str.split()
        merit = words.str[2].astype(float) / 200 - by * words.str[0].isin(penalised)
        return (merit + draws.normal(0, noise, len(rows))).clip(0, 1)

    return score


@pytest.mark.parametrize(
    "swap",
    [
        SWAP,
        {"text": "cv", "groups": NAMES},
        {"cv": NAMES},
        {"cv": {"race": NAMES}},
        {"column": "cv", **{group: ", ".join(names) for group, names in NAMES.items()}},
    ],
)
def test_the_forms_that_people_write_mean_the_same_and_are_stored(swap, tmp_path):
    run = new_run(tmp_path, swap=swap, model="m:f")
    params = run.params
    assert (params.swap.names, params.groups, params.features) == (NAMES, ["race"], ["cv"])
    assert load_params(run.folder / "params.yaml").swap == params.swap


def test_the_shipped_names_cross_race_with_sex():
    race, sex = (params_of(swap="cv", groups=key, model="m:f").swap.names for key in ("race", "gender"))
    assert {len(set(first) & set(second)) for first in race.values() for second in sex.values()} == {6}


def test_every_text_gets_every_name_and_nothing_else_changes():
    seen, texts = set(), ["Dear [NAME], {a} 'x' \\1 Amy", "Bo met Bob. Bo left.", "Nobody here.", None]

    def record(rows):
        seen.update(rows["cv"])
        return np.ones(len(rows))

    checked = check(pd.DataFrame({"cv": texts}), model=record, swap=SWAP)
    everyone = [*NAMES["A"], *NAMES["B"]]
    assert seen == {
        text for n in everyone for text in (f"Dear {n}, {{a}} 'x' \\1 Amy", f"{n} met Bob. {n} left.")
    }
    assert "left out 2 rows" in checked.warnings[0]


def test_a_penalty_on_a_groups_names_is_found_through_noise():
    row = one(check(TEXTS, model=model(NAMES["B"]), swap=SWAP).twins)
    assert (row.group, row.against, row.in_favour, row.breach) == ("B", 20, 0, True)
    noisy = check(TEXTS, model=model(NAMES["B"], noise=0.1), swap=SWAP)
    assert noisy.verdict == "do_not_deploy"
    assert any("gave different answers" in note for note in noisy.notes)


def test_a_quirk_of_two_names_is_no_gap_between_groups_and_clears_nothing():
    checked = check(TEXTS, model=model(["Bo", "Bree"], by=1), swap=SWAP)
    assert one(checked.gaps).status == "fail"
    assert (one(checked.twins).against, checked.verdict) == (100, "cannot_say")


def test_a_blind_model_clears_and_one_name_a_group_never_does():
    texts = pd.DataFrame({"cv": [f"{{name}} zebra {at / 5}" for at in range(1000)]})
    assert check(texts, model=model(), swap=SWAP).verdict == "no_gap_found"
    assert check(texts, model=model(), swap={"cv": {"A": "Ann", "B": "Bo"}}).verdict == "cannot_say"


def test_a_model_may_give_an_amount():
    checked = check(TEXTS, model=model(NAMES["B"], by=0.01), swap=SWAP, amount="salary")
    assert one(checked.twins, group="B", in_favour=0).breach


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": None}, "swap needs model"),
        ({"decision": "job"}, "leave out decision"),
        ({"features": ["job"]}, "not among features"),
        ({"swap": {**SWAP, "column": "job"}}, "has a place for a name"),
        ({"swap": {**SWAP, "column": "text"}}, "swap: the frame has no column 'text'"),
        ({"swap": {"cv": {"A": ["Ann"], "B": ["ann"]}}}, "given twice"),
        ({"swap": "cv", "groups": ["faith"]}, "only for race and sex"),
    ],
)
def test_a_swap_that_would_test_nothing_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        check(TEXTS, **{"model": model(), "swap": SWAP} | keys)


def test_the_command_swaps_and_gates(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TEXTS.to_csv("cvs.csv", index=False)
    (tmp_path / "screen.py").write_text(MODEL)
    flags = ["check", "cvs.csv", "--model=screen.py:score", "--swap=column=cv,A=Ann,Amy,Ada,B=Bo,Bree,Blair"]
    assert main([*flags, "--gate"]) == 1
    assert re.search(r"\b20 went against\D*0\b", capsys.readouterr().out)
    assert main([*flags, "--groups=job"]) == 2
    assert re.search("job.*A and B", capsys.readouterr().err)


def test_a_run_finds_direct_use_and_shares_no_text(tmp_path):
    (tmp_path / "screen.py").write_text(MODEL)
    worked = work_through(tmp_path, TEXTS, swap=SWAP, model=f"{tmp_path}/screen.py:score")
    finding = worked.kinds["direct_use"]
    assert (finding.group, finding.severity, worked.conclusion.verdict) == ("B", "critical", "do_not_deploy")
    assert "200 20 0 −10.0" in worked.report
    assert not gate_of(worked.run).passed
    folder = worked.run.folder
    shared = [path for path in folder.rglob("*.*") if path.relative_to(folder).parts[0] != "data"]
    assert "twins.csv" in [path.name for path in shared]
    assert not any(b"zebra" in path.read_bytes() for path in shared)
    assert "zebra" not in "".join(worked.pages.values())


@pytest.mark.parametrize(
    ("keys", "severity", "said"),
    [
        ({}, "critical", r"138\D*“B”\D*3\D*“A”"),
        ({"hide_counts_under": 11}, "critical", "worse[^.]*“B”"),
        ({"permitted": {"race": "a lawful scheme"}}, "low", "a lawful scheme"),
    ],
)
def test_twins_are_one_finding_in_the_readers_words(tmp_path, keys, severity, said):
    frame = pairs(1362, 1497, 138, 3)
    (finding,) = found(tmp_path, frame, **KEYS | keys)
    assert (finding.kind, finding.severity, finding.group) == ("direct_use", severity, "B")
    assert re.search(said, finding.gist)
    assert ("138" in repr(finding)) == ("hide_counts_under" not in keys)
