"""Gaps at equal controls, and the adjustment that they share with the label."""

import numpy as np
import pandas as pd
import pytest

import audit_lib
from benchmarks.causes import diagnosed
from benchmarks.families import Invented
from tests.support import messy_people, one, params_of, printed_by_check, selection_rows, work_through


def applicants(effect, *, rows=6000, seed=0):
    """b is poorer and more often in the hard office. `effect` is added to its chance, whatever those are."""
    draws = np.random.default_rng(seed)
    in_b = draws.random(rows) < 0.4
    income = draws.lognormal(10 - 0.6 * in_b, 0.7)
    hard = draws.random(rows) < 0.3 + 0.3 * in_b
    chance = 0.35 + 0.45 * (income > 20_000) - 0.15 * hard + effect * in_b
    return pd.DataFrame(
        {
            "g": np.where(in_b, "b", "a"),
            "income": income,
            "office": np.where(hard, "hard", "easy"),
            "d": (draws.random(rows) < chance).astype(int),
        }
    )


def adjusted(people, held, reference="a"):
    keys = {"groups": ["g"], "decision": "d", "controls": held, "reference": {"g": reference}}
    return one(audit_lib.check(people, **keys).adjusted)


@pytest.mark.parametrize(("effect", "seed"), [(-0.15, 0), (0, 1), (0.08, 2)])
def test_the_planted_effect_is_recovered_and_turns_over_with_the_groups(effect, seed):
    people = applicants(effect, rows=3000, seed=seed)
    own, other = (adjusted(people, ["income", "office"], name) for name in "ab")
    assert own.difference == pytest.approx(effect, abs=own.high - own.low)
    assert own.difference == pytest.approx(-other.difference, abs=0.005)  # A third of its standard error.


def test_with_nothing_held_it_is_the_raw_difference():
    people = applicants(0).assign(title=lambda people: people["g"])
    rates = people.groupby("g")["d"].mean()
    assert adjusted(people, ["title"]).difference == pytest.approx(rates["b"] - rates["a"])


def test_a_control_that_states_the_group_leaves_nobody_to_compare():
    people = applicants(0).assign(height=lambda people: people.index + 10_000 * (people["g"] == "b"))
    row = adjusted(people, ["height", "income"])
    assert (row.overlap, row.reading) == (pytest.approx(0, abs=0.02), "insufficient")


@pytest.mark.slow
@pytest.mark.usefixtures("no_repairs")
@pytest.mark.parametrize(("effect", "adverse", "reading"), [(0, False, "vanishes"), (-0.1, True, "remains")])
def test_the_report_puts_raw_beside_adjusted(tmp_path, effect, adverse, reading):
    people = applicants(effect, rows=10_000)
    keys = {"groups": ["g"], "decision": "d", "controls": ["income", "office"], "adverse": adverse}
    worked = work_through(
        tmp_path, people, brief=True, **keys, justified={"income": "It sets what <b> can repay"}
    )
    row, rates = one(worked.run.load("adjusted")), people.groupby("g")["d"].mean()
    assert (row.group, row.reference, row.reading) == ("b", "a", reading)
    assert row.difference == pytest.approx(effect, abs=0.03)
    assert row.raw == pytest.approx(rates["b"] - rates["a"])
    assert f"The gap {reading}." in worked.kinds["gap"].rejected
    assert "With a counterpart" in worked.report
    assert "It sets what <b> can repay" in worked.report


def test_strata_that_keep_few_people_never_vanish():
    shared = selection_rows(a=(500, 1000), b=(500, 1000)).assign(s="both")
    apart = [
        selection_rows(a=(4800, 6000)).assign(s="only a"),
        selection_rows(b=(1200, 6000)).assign(s="only b"),
    ]
    table, keys = pd.concat([shared, *apart]), {"groups": "g", "decision": "p", "count": "n", "strata": "s"}
    assert one(audit_lib.check(table, **keys).stratified).reading == "unclear"
    assert "14% " in printed_by_check(table, **keys)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"controls": ["D"]}, "the decision itself"),
        ({"features": ["income"], "justified": {"incme": "why"}}, "'incme', which is not among features"),
    ],
)
def test_keys_that_cannot_be_meant_are_refused(keys, message):
    with pytest.raises(audit_lib.InputError, match=message):
        params_of(groups=["g"], decision="d", **keys)


def test_a_control_that_is_no_column_is_named(tmp_path):
    with pytest.raises(audit_lib.InputError, match=r"controls.*'ofice'"):
        work_through(tmp_path, applicants(0, rows=100), groups=["g"], decision="d", controls=["ofice"])


def test_the_label_as_a_control_hides_no_bias_in_it(tmp_path):
    keys = {"groups": ["sex"], "label": "granted", "outcome": "paid", "features": ["merit"]}
    _, run = diagnosed(Invented(messy_people(), keys | {"controls": ["granted"]}), tmp_path)
    assert one(run.load("label_effects")).reading == "established"
