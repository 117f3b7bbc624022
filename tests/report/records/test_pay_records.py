"""The EU's and the UK's records, on a payroll that can be worked by hand."""

import pandas as pd
import pytest

from audit_lib import workbook as wb
from tests.explain.steps import decided, measure
from tests.support import one, visible_text

# Five people on each line: sex, job, basic pay, bonus and hours. Hourly total pay is 10, 12, 15, 20 for the
# women, and 11, 16, 25, 30 for the men.
LINES = [
    ("F", "clerk", "£1,000.00", "", 100),
    ("F", "clerk", "£600.00", "0", 50),
    ("F", "analyst", "£1,400.00", "£100.00", 100),
    ("F", "analyst", "£1,700.00", "£300.00", 100),
    ("M", "clerk", "£1,100.00", "", 100),
    ("M", "analyst", "£1,400.00", "£200.00", 100),
    ("M", "analyst", "£2,100.00", "£400.00", 100),
    ("M", "analyst", "£2,100.00", "£900.00", 100),
]
PAYROLL = pd.DataFrame(LINES * 5, columns=["sex", "job", "basic", "bonus", "hours"])
KEYS = {"amount": "basic", "variable_pay": "bonus", "hours": "hours", "by": ["job"]}


def recorded(folder, people=PAYROLL, **keys):
    frameworks = ["eu_pay_transparency", "uk_gender_pay_gap"]
    measure(run := decided(folder, people, frameworks=frameworks, **KEYS | keys))
    run.save(pay_gaps=wb.pay_gaps(run))
    return run, visible_text(wb.conclude(run, wb.find(run)).records().markup)


def figures(table, figure):
    row = one(table, figure=figure)
    return [row["women"], row["men"], row["gap_percent"]]


def gap(women, men):
    return pytest.approx([women, men, 100 * (men - women) / men])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("payroll"))[0]


def test_the_uks_six_figures(run):
    table = run.load("uk_gender_pay_gap_uk_pay_gaps")
    assert figures(table, "Mean hourly pay") == gap(14.25, 20.5)
    assert figures(table, "Median hourly pay") == gap(13.5, 20.5)
    assert figures(table, "Mean bonus pay") == gap(200, 500)
    assert figures(table, "Median bonus pay") == gap(200, 400)
    assert figures(table, "Percentage who got a bonus")[:2] == [50, 75]
    assert list(table.query("provision == 'Regulation 13'")["women"]) == [50, 100, 50, 0]


def test_each_figure_of_article_9(run):
    table = run.load("eu_pay_transparency_eu_pay_gaps")
    assert set(table["provision"]) == {f"9(1)({letter})" for letter in "abcdef"}
    assert figures(table, "Mean total pay") == gap(1275, 2050)
    assert figures(table, "Median total pay") == gap(1250, 2050)
    assert figures(table, "Mean variable pay, over all workers") == gap(100, 375)
    assert figures(table, "Median variable pay, over all workers") == gap(50, 300)


def test_a_category_is_marked_where_its_hourly_gap_reaches_five_percent(run):
    table = run.load("eu_pay_transparency_eu_pay_categories").query("figure == 'Mean hourly total pay'")
    assert table.set_index("category")[["gap_percent", "reaches_5_percent"]].T.to_dict("list") == {
        "analyst": [pytest.approx(100 * (1 - 17.5 / (71 / 3)), abs=0.01), True],
        "clerk": [0, False],
    }


def test_no_figure_of_fewer_than_five_people_is_shared_and_one_sex_has_no_gap(tmp_path):
    few = [("F", "director", "£7,777.00", "", 100), *[("M", "director", "£9,000.00", "", 100)] * 6]
    few += [("M", "driver", "£1,000.00", "", 100)] * 6
    run, page = recorded(tmp_path, pd.concat([PAYROLL, pd.DataFrame(few, columns=PAYROLL.columns)]))
    shared = run.load("pay_gaps")
    assert shared[shared["segment"].isin(["director", "driver"])]["gap"].isna().all()
    assert "for director and driver" in page
    private = pd.read_csv(run.data("pay_gaps.csv"))
    assert one(private, segment="director", component="total")["gap"] == pytest.approx(1 - 7777 / 9000)


@pytest.mark.slow
def test_coded_sexes_are_not_guessed(tmp_path):
    coded = PAYROLL.replace({"sex": {"F": 1, "M": 2}})
    assert "which groups are women" in recorded(tmp_path, coded)[1]
    run, _ = recorded(tmp_path, coded, coding={"sex": {1: "women", 2: "men"}})
    assert figures(run.load("uk_gender_pay_gap_uk_pay_gaps"), "Mean hourly pay") == gap(14.25, 20.5)


def test_a_category_that_is_rounded_to_protect_a_small_one_does_not_give_its_exact_gap(tmp_path):
    few = [("F", "director", "£7,777.00", "", 100), *[("M", "director", "£9,000.00", "", 100)] * 6]
    run, page = recorded(tmp_path, pd.concat([PAYROLL, pd.DataFrame(few, columns=PAYROLL.columns)]))
    shared, exact = (
        table.query("component == 'basic' and segment in ('clerk', 'analyst')")["gap"].to_numpy()
        for table in (run.load("pay_gaps"), pd.read_csv(run.data("pay_gaps.csv")))
    )
    assert 0.001 < abs(shared - exact).max() < 0.05
    assert "are rounded, to protect" in page
