"""From a gap in pay to its parts and its remedies."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import audit_lib
from audit_lib import workbook as wb
from tests.explain.steps import decided, measure
from tests.support import ROOT, one, visible_text


def staff(rows=1200, gap=0.08, seed=0):
    draws = np.random.default_rng(seed)
    woman, years = draws.random(rows) < 0.5, draws.uniform(0, 30, rows).round(1)
    grade = np.where(draws.random(rows) < np.where(woman, 0.3, 0.5), "senior", "junior")
    pay = 30_000 * np.exp(0.01 * years + 0.3 * (grade == "senior") + draws.normal(0, 0.05, rows))
    sex, pay = np.where(woman, "women", "men"), (pay * (1 - gap * woman)).round(2)
    return pd.DataFrame(
        {"staff_no": np.arange(rows) + 500, "sex": sex, "years": years, "grade": grade, "pay": pay}
    )


def examined(folder, people, **keys):
    keys = {"amount": "pay", "controls": ["years", "grade"], "reference": {"sex": "men"}} | keys
    return (run := decided(folder, people, **keys)), measure(run)


def test_the_parts_of_the_psid_wage_gap_are_the_published_ones(tmp_path, shared_data):
    controls = ["education", "experience", "occupation", "industry", "union"]
    wages = pd.read_csv(shared_data / "psid_1982.csv")
    parts = wb.decompose(
        *examined(tmp_path, wages, groups=["gender"], amount="wage", controls=controls, reference={})
    )
    amounts, logs = (parts[parts["scale"] == scale].set_index("factor") for scale in ("amount", "log"))
    expected = [-0.7913, -24.0143, 18.3623, -27.5888, -9.3569, -421.1365]
    assert list(amounts["part"][[*controls, "unexplained"]]) == pytest.approx(expected, abs=1e-4)
    assert list(amounts.loc["unexplained", ["low", "high"]]) == pytest.approx([-494.056, -348.217], abs=1e-3)
    assert [logs["part"].sum(), logs["part"]["unexplained"]] == pytest.approx(
        [-0.473722, -0.416537], abs=1e-6
    )


def test_parts_add_up_to_the_raw_gap_and_the_rest_is_the_regressions_coefficient(tmp_path):
    people = staff()
    parts = wb.decompose(*examined(tmp_path, people, controls=["grade", "years"])).query("scale == 'amount'")
    means, fit = (
        people.groupby("sex")["pay"].mean(),
        smf.ols("pay ~ sex + years + grade", people).fit(cov_type="HC3"),
    )
    left = one(parts, factor="unexplained")
    assert parts["part"].sum() == pytest.approx(means["women"] - means["men"])
    assert left["part"] == pytest.approx(fit.params["sex[T.women]"])
    assert [left["low"], left["high"]] == pytest.approx(list(fit.conf_int().loc["sex[T.women]"]))


def test_a_missing_control_is_a_level_of_its_own_and_many_zeros_have_no_logarithm(tmp_path):
    people = staff(400)
    people["years"] = people["years"].mask((people["sex"] == "women") & (people["years"] < 8))
    people["grade"] = people["grade"].mask(people.index % 7 == 0)
    people["pay"] = people["pay"].mask(people.index % 5 == 0, 0)
    run, sample = examined(tmp_path, people)
    filled = people.assign(unknown=people["years"].isna()).fillna({"years": 0, "grade": "unknown"})
    fit = smf.ols("pay ~ sex + years + unknown + grade", filled).fit()
    left = one(wb.decompose(run, sample), factor="unexplained")
    assert (left["scale"], left["part"]) == ("amount", pytest.approx(fit.params["sex[T.women]"]))
    assert "no logarithm" in " ".join(wb.finish_diagnosis(run, sample)["reason"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "said"),
    [
        (
            lambda people: people.assign(pay=people["pay"].mask(people.index < 9, 0)),
            "zero or negative in 9 rows",
        ),
        (lambda people: people.assign(grade=people["sex"].str[0]), "sex under another name"),
        (lambda people: people.assign(grade="g" + people.index.astype(str)), "1,200 levels for 1,200 people"),
    ],
)
def test_bad_input_is_named_and_the_rest_is_still_decomposed(tmp_path, change, said):
    run, sample = examined(tmp_path, change(staff()))
    parts = wb.decompose(run, sample)
    assert {"amount", "log"} == set(parts.query("factor == 'years'")["scale"])
    assert said in " ".join(wb.finish_diagnosis(run, sample)["reason"])


def test_each_remedy_only_raises_pay_and_leaves_the_gap_that_a_new_audit_finds(tmp_path):
    people = staff()
    run, sample = examined(tmp_path, people, id="staff_no", targets={"mean": "2%"})
    costs, raises = wb.cost_remedies(run, sample), pd.read_csv(run.data("raises.csv"))
    assert len(costs) == 2
    for remedy in costs.itertuples():
        own = raises[raises["remedy"] == remedy.remedy].set_index("id")["raise"]
        assert (len(own), own.sum()) == (remedy.people, pytest.approx(remedy.cost))
        assert own.min() > 0
        assert set(people.set_index("staff_no")["sex"][own.index]) == {"women"}
        after = people.assign(pay=people["pay"] + people["staff_no"].map(own).fillna(0))
        keys = {"groups": ["sex"], "amount": "pay", "controls": ["years", "grade"], "targets": {"mean": "2%"}}
        again = audit_lib.check(after, reference={"sex": "men"}, **keys)
        assert again.verdict != "do_not_deploy"
        assert remedy.gap_after == pytest.approx(one(again.adjusted)["difference"], rel=0.1)
        # From 8% under to 2% under takes about 6 ÷ 92 of the women's pay.
        assert remedy.cost == pytest.approx(6 / 92 * people.query("sex == 'women'")["pay"].sum(), rel=0.15)
    same = raises[raises["remedy"] == "The same percentage for everyone"]
    assert (same["raise"] / same["pay"]).std() < 1e-9


def test_equal_pay_gets_no_remedy(tmp_path):
    run, sample = examined(tmp_path, staff(gap=0))
    assert wb.cost_remedies(run, sample).empty
    assert not run.data("raises.csv").exists()


@pytest.mark.slow
def test_the_example_asks_for_action_and_gives_both_gaps_and_the_cost(finished):
    folder = finished("pay", ROOT / "params" / "pay.yaml")
    report = visible_text((folder / "report.html").read_text())
    first_screen = report.partition("Contents")[0]
    assert '"verdict": "do_not_deploy"' in (folder / "findings.json").read_text()
    assert "Action needed" in first_screen
    assert "deploy" not in report.lower()
    adjusted, remedies = (pd.read_csv(folder / f"metrics/{name}.csv") for name in ("adjusted", "remedies"))
    men = one(pd.read_csv(folder / "metrics/rates.csv").query("segment.isna()"), group="men", metric="mean")[
        "value"
    ]
    for gap in (-one(adjusted)["difference"], -one(adjusted)["raw"]):
        assert f"{gap:,.0f} euros lower" in first_screen
        assert f"{gap / men:.1%}" in first_screen
    assert f"{remedies['cost'].min():,.0f} euros" in first_screen
    assert "can itself carry bias" in report
    logs = pd.read_csv(folder / "metrics/decomposition.csv").query(
        "scale == 'log' and factor == 'unexplained'"
    )
    assert one(logs)["low"] < np.log(0.93) < one(logs)["high"]


def part_time_staff(rows, seed, gap=0.0):
    """Women are in lower-paid jobs, which have numeric codes, and more often work part time."""
    draws = np.random.default_rng(seed)
    woman = draws.random(rows) < 0.45
    job = np.where(woman, draws.choice(4, rows, p=[0.1, 0.4, 0.1, 0.4]), draws.choice(4, rows))
    hours = np.where(draws.random(rows) < np.where(woman, 0.4, 0.1), 1040, 2080)
    pay = np.array([30, 16, 36, 14])[job] * hours * draws.lognormal(0, 0.08, rows) * (1 - gap * woman)
    return pd.DataFrame(
        {"sex": np.where(woman, "women", "men"), "job": 1010 * job, "hours": hours, "pay": pay}
    )


PART_TIME = {"groups": ["sex"], "amount": "pay", "controls": ["job", "hours"], "by": ["job"]}


@pytest.mark.slow
@pytest.mark.parametrize("rows", [70, 250])
def test_a_small_fair_payroll_does_not_fail_on_its_raw_gaps(rows):
    verdicts = [audit_lib.check(part_time_staff(rows, seed), **PART_TIME).verdict for seed in range(8)]
    assert verdicts.count("do_not_deploy") <= 1
    assert audit_lib.check(part_time_staff(rows, 0, gap=0.15), **PART_TIME).verdict == "do_not_deploy"


def test_a_numeric_code_that_divides_the_audit_is_a_category(tmp_path):
    people = part_time_staff(1200, 0)
    parts = wb.decompose(*examined(tmp_path, people, **PART_TIME))
    expected = smf.ols("pay ~ sex + C(job) + hours", people).fit().params["sex[T.women]"]
    assert one(parts, scale="amount", factor="unexplained")["part"] == pytest.approx(expected)


def test_a_control_that_names_the_group_does_not_hand_the_verdict_to_the_raw_gap():
    people = part_time_staff(1200, 0, gap=-0.1)
    people["title"] = people["sex"].map({"women": "Ms", "men": "Mr"})
    keys = PART_TIME | {"controls": ["job", "hours", "title"], "reference": {"sex": "men"}}
    audit = audit_lib.check(people, **keys)
    assert one(audit.adjusted)["raw"] < 0 < one(audit.adjusted)["low"]
    assert "title was not held equal" in " ".join(audit.warnings)
