"""By default nothing that is shared gives a result for fewer than five people."""

import json

import numpy as np
import pandas as pd
import pytest

import audit_lib
from audit_lib import workbook as wb
from tests.explain.steps import measured
from tests.support import main, one, work_through
from tests.workbook.test_editing import opened

pytestmark = pytest.mark.usefixtures("small_forest", "unrendered")


def payroll():
    draws = np.random.default_rng(0)
    people = pd.DataFrame({"gender": ["woman", "man"] * 60, "site": draws.choice(["north", "south"], 120)})
    people = people.assign(pay=draws.normal(50_000, 8000, 120).round(), raised=draws.integers(2, size=120))
    people.loc[120] = "non-binary", "north", 123_456, 1
    return people


def shared_text(worked):
    files = (
        path
        for path in worked.run.folder.rglob("*.*")
        if "data" not in path.relative_to(worked.run.folder).parts
    )
    return " ".join([*(path.read_text(errors="ignore") for path in files), *worked.pages.values()])


def total(rates, attribute):
    rows = rates[rates["attribute"] == attribute]
    return (rows["value"] * rows["denominator"]).sum()


def test_one_person_s_pay_is_not_shared_and_the_others_stay_exact(tmp_path):
    people = payroll()
    worked = work_through(tmp_path, people, groups=["gender"], amount="pay")
    rates = worked.run.load("rates")
    assert "123456" not in shared_text(worked).replace(",", "")
    assert one(rates, group="non-binary")["denominator"] == 1
    assert one(rates, group="woman")["value"] == pytest.approx(
        people.query("gender == 'woman'")["pay"].mean()
    )


def test_it_does_not_follow_from_another_attribute_s_total(tmp_path):
    people = payroll()
    worked = work_through(tmp_path, people, groups=["gender", "site"], amount="pay")
    rates, gaps = worked.run.load("rates"), worked.run.load("gaps")
    assert "123456" not in shared_text(worked).replace(",", "")
    means = people.groupby("gender")["pay"].mean()
    for group in ("woman", "man"):
        shown = one(rates, attribute="gender", group=group)["value"]
        assert shown % 500 == 0 and shown == pytest.approx(means[group], abs=250)
    assert gaps.query("attribute == 'gender'")["difference"].dropna().mod(500).eq(0).all()
    assert total(rates, "site") == pytest.approx(people["pay"].sum())
    assert abs(total(rates, "site") - total(rates, "gender") - 123_456) > 100


def test_counts_beside_a_small_group_are_rounded_and_the_verdict_is_not(tmp_path):
    people, keys = payroll(), {"groups": ["gender", "site"], "decision": "raised"}
    worked = work_through(tmp_path, people, frameworks=["nyc_ll144"], **keys)
    confusion = worked.run.load("confusion").query("attribute == 'gender'")
    assert confusion["selected"].isna().eq(confusion["people"] == 1).all()
    assert confusion["selected"].dropna().mod(5).eq(0).all()
    law = worked.run.load("nyc_ll144_selection_rates").dropna(subset="selected")
    assert len(law) and law["rounded"].all()
    assert (
        worked.run.load("parity")["held_by"].tolist()
        == audit_lib.check(people, **keys).parity["held_by"].tolist()
    )


def test_memory_and_an_explicit_zero_keep_every_figure(tmp_path, capsys):
    people = payroll()
    assert (
        one(audit_lib.check(people, groups="gender", amount="pay").rates, group="non-binary")["value"]
        == 123_456
    )
    people.to_csv(path := tmp_path / "pay.csv", index=False)
    for flags, shown in (([], None), (["--hide-counts-under", "0"], 123_456)):
        main(["check", str(path), "--groups", "gender", "--amount", "pay", "--json", *flags])
        rates = json.loads(capsys.readouterr().out)["rates"]
        assert [rate["value"] for rate in rates if rate["group"] == "non-binary"] == [shown]
    run = measured(tmp_path, people, groups=["gender"], amount="pay", hide_counts_under=0)
    assert one(run.load("rates"), group="non-binary")["value"] == 123_456


def test_a_user_s_own_summary_loses_the_same_results(tmp_path):
    people = payroll()
    run = measured(tmp_path, people, groups=["gender"], amount="pay")
    by_site = people.assign(site=people["site"].where(people.index > 1, "remote")).groupby("site")["pay"]
    run.save(means=people.groupby("gender")[["pay"]].mean(), sites=by_site.agg(["mean", "count"]))
    assert run.load("means")["pay"].isna().to_dict() == {"man": False, "non-binary": True, "woman": False}
    assert run.load("sites").loc["remote", ["mean", "count"]].fillna(-1).tolist() == [-1, 2]


@pytest.mark.parametrize("name", ["totals", "coverage", "mine"])
def test_no_name_lets_a_small_count_through(tmp_path, name):
    run = opened(tmp_path, payroll(), groups=["gender"], amount="pay", hide_counts_under=11)
    run.save(**{name: pd.DataFrame({"site": list("abc"), "appeals": [0, 1, 0]})})
    assert run.load(name)["appeals"].isna().tolist() == [False, True, False]


def test_labels_in_the_index_are_no_counts(tmp_path):
    run = opened(tmp_path, payroll(), groups=["gender"], amount="pay", hide_counts_under=11)
    table = pd.DataFrame({"decile": [1, 2, 9], "people": [100, 101, 102]}).set_index("decile")
    run.save(mine=table)
    pd.testing.assert_frame_equal(run.load("mine"), table)
    assert "hidden" not in wb.show(table).markup


def test_a_small_group_s_tiers_are_hidden(tmp_path):
    people = payroll().assign(
        given=lambda rows: rows["raised"].map({0: "low", 1: "high"}), due=["low", "high"] * 60 + ["low"]
    )
    run = work_through(
        tmp_path, people, groups=["gender"], decision="given", label="due", tiers=["low", "high"]
    ).run
    classes = run.load("classes")
    assert classes["people"].isna().eq(classes["group"] == "non-binary").all()


@pytest.mark.parametrize(
    "keys", [{"decision": "p", "label": "y"}, {"score": "s", "top_k": 20}, {"stages": ["p", "offer"]}]
)
def test_the_shared_rates_are_the_same_whatever_happened_to_a_group_of_one(tmp_path, keys):
    """Of the others, 53 and 48 are selected, and 11 and 8 are in the top 19, so no rounding tips over."""
    group, selected = ["X", *"F" * 100, *"M" * 100], np.r_[0, np.arange(100) < 53, np.arange(100) < 48]
    score = np.r_[0, np.linspace(0.1, 0.5, 200)] + np.r_[0, np.arange(100) < 11, np.arange(100) < 8]
    shared = []
    for result in (0, 1):
        rows = pd.DataFrame({"g": group, "p": selected, "y": np.arange(201) % 2, "s": score, "offer": 0})
        rows.loc[0, ["p", "y", "s"]] = result, result, 2.0 * result
        rows.loc[(rows["p"] == 1) & (rows.index % 2 == 1), "offer"] = 1
        rates = measured(tmp_path, rows, groups="g", **keys).load("rates")
        rates = rates[(rates["group"] == "X") | (rates["metric"] == "selection_rate")]
        shared.append(
            rates[["group", "metric", "numerator", "denominator", "rounded"]].reset_index(drop=True)
        )
    pd.testing.assert_frame_equal(*shared)
