"""Stata, SPSS and SAS files give what a CSV of their labels gives."""

import gzip
from types import SimpleNamespace

import pandas as pd
import pyreadstat
import pytest

from audit_lib import InputError, check
from audit_lib import workbook as wb
from tests.explain.steps import decide, measure_gaps
from tests.support import new_run, one

# 10 of 40 women and 30 of 40 men are hired. A 1 is a no.
CODES = pd.DataFrame({"sex": [1.0] * 40 + [2.0] * 40, "hired": [2.0] * 10 + [1.0] * 40 + [2.0] * 30})
LABELS = {"sex": {1: "Féminin", 2: "Masculin"}, "hired": {1: "No", 2: "Yes"}}


def stata(version):
    return lambda path: CODES.to_stata(path, write_index=False, version=version, value_labels=LABELS)


def spss(path, frame=CODES, **options):
    pyreadstat.write_sav(frame, str(path), **{"variable_value_labels": LABELS} | options)
    return path


def rate(path, group, **keys):
    rates = check(path, **{"groups": "sex", "decision": "hired"} | keys).rates
    return one(rates, group=group, metric="selection_rate")["value"]


@pytest.mark.parametrize("save", [stata(114), stata(118), spss, lambda path: spss(path, compress=True)])
def test_labels_name_the_groups_and_the_yes_whatever_the_file_is_called(tmp_path, write, save):
    save(path := tmp_path / "données")
    assert rate(path, "Féminin") == rate(write(gzip.compress(path.read_bytes())), "Féminin") == 0.25


@pytest.mark.parametrize(
    ("keys", "group", "expected"),
    [
        ({"decision_positive": 1}, "Féminin", 0.75),
        ({"decision_positive": "No"}, "Féminin", 0.75),
        ({"coding": {"sex": {1: "women"}}}, "women", 0.25),
        ({"types": {"sex": "number"}}, "2", 0.75),
        ({"filter": "hired != 1", "decision_positive": 2}, "Masculin", 1),
    ],
)
def test_params_may_speak_of_codes_or_of_labels(tmp_path, keys, group, expected):
    assert rate(spss(tmp_path / "a.sav"), group, **keys) == expected


PENDING = pd.concat([CODES, pd.DataFrame({"sex": [2.0] * 80 + [9.0] * 40, "hired": [9.0] * 80 + [1.0] * 40})])
MORE = {"sex": LABELS["sex"] | {9: "Won't tell"}, "hired": LABELS["hired"] | {9: "Pending"}}


@pytest.mark.parametrize(
    "keys",
    [
        *({"missing": [name], "decision_positive": yes} for name in ("9", "Pending") for yes in ("Yes", 2)),
        *({"filter": f"hired != {name}"} for name in ("9", "Pending")),
        {"filter": "hired != 9", "decision_positive": "Yes"},
    ],
)
def test_a_code_is_left_out_as_its_label_is(tmp_path, keys):
    assert rate(spss(tmp_path / "a.sav", PENDING, variable_value_labels=MORE), "Masculin", **keys) == 0.75


@pytest.mark.parametrize("name", ["9", "Won't tell"])
def test_a_non_answer_by_code_or_label_is_no_group(tmp_path, name):
    path = spss(tmp_path / "a.sav", PENDING, variable_value_labels=MORE)
    rates = check(path, groups="sex", decision="hired", missing=["Pending"], non_answers=[name]).all_rates
    assert set(rates["group"][~rates["unspecified"]]) == {"Féminin", "Masculin"}


def test_a_condition_of_an_own_metric_may_name_a_code(tmp_path):
    labels = LABELS | {"asked": LABELS["hired"]}
    path = spss(
        tmp_path / "a.sav", CODES.assign(told=1.0, asked=CODES["hired"]), variable_value_labels=labels
    )
    own = {"heard": {"of": "told", "among": "asked != 1", "worse": "lower"}}
    rates = check(path, groups="sex", decision="hired", own_metrics=own).rates
    assert one(rates, group="Féminin", metric="heard")["denominator"] == 10


@pytest.mark.parametrize("keys", [{"filter": "hired in [0, 1]"}, {"types": {"hired": "number"}}])
def test_a_zero_that_means_yes_is_never_read_as_a_no(tmp_path, keys):
    labels = LABELS | {"hired": {0: "Yes", 1: "No"}}
    path = spss(tmp_path / "a.sav", CODES.replace({"hired": {2: 0}}), variable_value_labels=labels)
    assert rate(path, "Féminin") == rate(path, "Féminin", decision_positive=0, **keys) == 0.25
    with pytest.raises(InputError, match="the code 0 means 'Yes'"):
        rate(path, "Féminin", **keys)


def test_files_that_are_labelled_unlike_are_refused(tmp_path):
    spss(tmp_path / "jan.sav"), spss(tmp_path / "feb.sav", variable_value_labels={"sex": LABELS["sex"]})
    with pytest.raises(
        InputError, match=r"feb\.sav lacks the value labels that other files have for 'hired'"
    ):
        rate(tmp_path, "Féminin", decision_positive="Yes")
    assert rate(tmp_path, "Féminin", decision_positive=2, types={"hired": "number"}) == 0.25


def test_labelled_scores_are_refused_for_their_labels(tmp_path):
    path = spss(tmp_path / "a.sav", variable_value_labels={"hired": {2: "Best"}})
    keys = {"decision": None, "score": "hired", "threshold": 2}
    with pytest.raises(InputError, match="Those are value labels"):
        rate(path, "1", **keys)
    assert rate(path, "1", **keys, types={"hired": "number"}) == 0.25


def test_codes_that_share_a_label_are_warned_of(tmp_path, opened):
    path = spss(tmp_path / "a.sav", variable_value_labels=LABELS | {"sex": {1: "Any", 2: "Any"}})
    assert "audited as one group" in opened(path, groups=["sex"]).warnings


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "verdict"), [(None, "cannot_say"), ("number", "do_not_deploy"), ("text", "no_gap_found")]
)
def test_a_model_that_may_expect_codes_is_not_passed_on_labels(tmp_path, kind, verdict):
    (tmp_path / "rule.py").write_text("def hire(rows):\n    return (rows['job'] == 2) | (rows['test'] > 0)\n")
    frame = pd.DataFrame({"sex": [1.0, 2] * 2000, "job": [1.0, 2] * 2000, "test": [0.0, 0, 1, 1] * 1000})
    path = spss(tmp_path / "a.sav", frame, variable_value_labels={"job": {1: "Clerk", 2: "Manager"}})
    keys = {
        "model": f"{tmp_path}/rule.py:hire",
        "features": ["job", "test"],
        "types": {"job": kind} if kind else {},
    }
    run = decide(new_run(tmp_path, data=str(path), groups=["sex"], **keys))
    measure_gaps(run)
    report = wb.conclude(run, wb.find(run))
    assert report.conclusion.verdict == verdict
    assert ("may expect the codes" in report.first_screen().markup) == (kind is None)


def test_a_transport_file_cut_short_is_refused(tmp_path, write):
    pyreadstat.write_xport(CODES, str(path := tmp_path / "a"))
    with pytest.raises(InputError, match="ends in the middle of a record"):
        rate(write(path.read_bytes()[:-100]), "1", decision_positive=2)


def test_a_labelled_code_among_amounts_is_never_an_amount(tmp_path, opened):
    path = spss(
        tmp_path / "a.sav",
        pd.DataFrame({"age": [31.0, 98, 99]}),
        variable_value_labels={"age": {98: "Refused", 99: "Not asked"}},
        missing_ranges={"age": [99]},
    )
    assert opened(path).text("age") == ["31", "Refused", None]
    with pytest.raises(InputError, match=r"'Refused'.*value labels"):
        check(path, groups="age", amount="age")


def test_a_stata_float_meets_its_threshold(tmp_path):
    pd.DataFrame({"g": [1], "score": [0.7]}, dtype="float32").to_stata(path := tmp_path / "a.dta")
    assert check(path, groups="g", score="score", threshold=0.7).confusion["selected"].tolist() == [1]


@pytest.mark.parametrize("form", ["xport", "sas7bdat"])
def test_sas_files(tmp_path, form):
    if not hasattr(pyreadstat, f"write_{form}"):
        pytest.skip("this pyreadstat reads the format, but cannot write it")
    getattr(pyreadstat, f"write_{form}")(CODES, str(tmp_path / "a"))
    assert rate(tmp_path / "a", "1", decision_positive=2) == 0.25


def test_a_sas_catalogue_beside_the_data_gives_the_labels(tmp_path, monkeypatch):
    """Only SAS can write a catalogue, so this gives what pyreadstat would read from one."""
    pyreadstat.write_xport(CODES, str(tmp_path / "a.xpt"), variable_format={"sex": "SEX", "hired": "HIRED"})
    (tmp_path / "formats.sas7bcat").touch()
    formats = SimpleNamespace(value_labels={name.upper(): own for name, own in LABELS.items()})
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda path: (pd.DataFrame(), formats))
    assert rate(tmp_path / "a.xpt", "Féminin") == 0.25


@pytest.mark.parametrize("save", [stata(118), spss])
def test_a_file_cut_short_in_its_rows_is_refused(tmp_path, write, save):
    save(path := tmp_path / "whole")
    with pytest.raises(InputError, match=r"Cannot read cut\.dat"):
        rate(write(path.read_bytes()[:-600], "cut.dat"), "Féminin")


def test_a_stata_file_cut_short_in_its_labels_says_so(tmp_path, write, opened):
    stata(118)(path := tmp_path / "whole")
    assert "cut short" in opened(write(path.read_bytes()[:-200]), decision="hired").warnings


@pytest.mark.parametrize(
    "keys",
    [
        {"reference": {"race": 1}},
        {"coding": {"race": {1: "White", 2: "Black"}}},
        {"types": {"race": "number"}},
    ],
)
def test_a_refusal_stays_no_group_where_the_codes_are_kept(tmp_path, keys):
    people = pd.DataFrame({"race": [1.0, 2.0, 9.0] * 2000, "hired": [1.0, 1.0, 1.0, 0.0, 0.0, 1.0] * 1000})
    labels = {"race": {1: "White", 2: "Black", 9: "Refused"}}
    path = spss(tmp_path / "a.sav", people, variable_value_labels=labels)
    assert check(path, groups="race", decision="hired", **keys).verdict == "no_gap_found"
    assert check(path, groups="race", decision="hired", real_groups="9", **keys).verdict == "do_not_deploy"


@pytest.mark.parametrize(
    ("kind", "listed"),
    [("sav", []), ("sav", "999"), ("sav", "Refused"), ("csv", "999"), ("words", "Refused")],
)
def test_a_non_answer_is_in_no_band(tmp_path, kind, listed):
    people = pd.DataFrame({"age": [30.0, 70.0, 999.0] * 200, "hired": [1.0, 0.0, 1.0, 1.0, 1.0, 1.0] * 100})
    path = tmp_path / "people"
    if kind == "sav":
        spss(path, people, variable_value_labels={"age": {999: "Refused"}})
    else:
        people.replace({999: "Refused"} if kind == "words" else {}).to_csv(path, index=False)
    keys = {"groups": "age", "bands": {"age": [65]}, "non_answers": listed}
    keys |= {"types": {"age": "number"}} if kind == "sav" else {}
    assert (rate(path, "65+", **keys), rate(path, "unspecified", **keys)) == (0.5, 1)


def test_a_portable_file_is_named(tmp_path):
    pyreadstat.write_por(CODES, tmp_path / "a.por")
    with pytest.raises(InputError, match="is an SPSS portable file"):
        rate(tmp_path / "a.por", "1")


@pytest.mark.parametrize(
    ("shown", "first", "second"),
    [
        # Stata counts from 1 January 1960, which was 21,915 days before 1 January 2020.
        *((shown, 21_915, 22_006) for shown in ("%td", "%tdnn/dd/CCYY", "%-tdDD_Mon_CCYY", "%dM_d,_CY")),
        ("%tcDDmonCCYY_HH:MM", 21_915 * 86_400_000, 22_006 * 86_400_000),
        ("%tmMon_CCYY", 720, 723),
        ("%tq", 240, 241),
    ],
)
def test_a_stata_date_is_read_in_any_display_format(tmp_path, shown, first, second):
    frame = pd.DataFrame({"sex": list("ffmm"), "hired": [1, 0, 0, 0], "on": [float(first), second] * 2})
    pyreadstat.write_dta(frame, str(path := tmp_path / "a.dta"), variable_format={"on": shown})
    rates = check(path, groups="sex", decision="hired", time="on", period="quarter").all_rates
    found = rates.query("group == 'f' and metric == 'selection_rate'").dropna(subset="segment")
    assert dict(zip(found["segment"], found["value"], strict=True)) == {"2020-Q1": 1, "2020-Q2": 0}
