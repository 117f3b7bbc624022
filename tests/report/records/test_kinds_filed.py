"""Records of tiers, segments and amounts, against pandas on the same rows."""

import re

import numpy as np
import pandas as pd
import pytest

from audit_lib import workbook as wb
from tests.report.records.runs import make_run, report

TIERS = ["low", "mid", "top"]
BOTH = {"groups": "sex,race", "frameworks": "eu_ai_act,nyc_ll144"}


@pytest.fixture(scope="module")
def rows():
    draws, size = np.random.default_rng(0), 3000
    frame = pd.DataFrame(
        {
            "sex": draws.choice(["F", "M"], size),
            "race": draws.choice(["a", "b", "c"], size, p=[0.6, 0.36, 0.04]),
            "job": draws.choice(["Sales", "Engineering"], size),
            "score": draws.integers(0, 90, size),
            "good": draws.integers(0, 2, size),
            "list": np.arange(size) // 5,
        }
    )
    screen = frame["score"] >= 30
    return frame.assign(
        tier=np.array(TIERS)[frame["score"] // 30],
        screen=screen.astype(int),
        offer=(frame["score"] >= 60).astype("Int64").where(screen),
        cost=frame["score"] + draws.normal(size=size),
    )


def by_sex(run, view, **where):
    table = run.load(f"nyc_ll144_{view}").query("attribute == 'sex' and category != 'unknown'")
    for key, value in where.items():
        table = table[table[key].fillna("") == value]
    return table.set_index("category")


@pytest.mark.slow
@pytest.mark.parametrize("limit", [0, 11])
def test_each_tier_of_each_job_has_its_tables(tmp_path, rows, limit):
    keys = {"decision": "tier", "tiers": TIERS, "score": "score", "label": "good", "by": "job"}
    run = make_run(tmp_path, rows, **BOTH, **keys, hide_counts_under=limit)
    sales = rows[rows["job"] == "Sales"]
    rate = (sales["tier"] != "low").groupby(sales["sex"]).mean()
    found = by_sex(run, "selection_rates", segment="Sales", level="mid")
    assert found["impact_ratio"].to_dict() == pytest.approx((rate / rate.max()).to_dict())
    above = (sales["score"] > rows["score"].median()).groupby(sales["sex"]).sum()
    assert by_sex(run, "scoring_rates", segment="Sales")["above_median"].to_dict() == above.to_dict()
    summary = report(run, "nyc_ll144_summary.html")
    assert "In Sales" in summary and "By sex: “mid” or better" in summary

    results = run.load("eu_ai_act_results").query("segment == 'Sales' and level == 'mid'")
    selection = results.query("attribute == 'sex' and metric == 'selection_rate'").set_index("group")
    other = selection.dropna(subset="disparity").iloc[0]
    assert other["disparity"] == pytest.approx(rate[other.name] - rate[other["reference"]])
    matrix = run.load("eu_ai_act_confusion").query("segment == 'Sales' and level == 'top' and group == 'F'")
    assert matrix["tp"].tolist() == [len(sales.query("sex == 'F' and tier == 'top' and good == 1"))]

    def gone(table, group, figure):
        return set(
            table.loc[table[figure].isna(), ["segment", "level", group]].fillna("").itertuples(False, None)
        )

    hidden = gone(run.load("rates").query("metric == 'selection_rate'"), "group", "value")
    assert gone(run.load("nyc_ll144_selection_rates"), "category", "people") == hidden
    assert bool(hidden) == bool(limit)


def test_each_stage_counts_those_who_reached_it(tmp_path, rows):
    run = make_run(tmp_path, rows, **BOTH, stages="screen,offer")
    reached = rows[rows["screen"] == 1].groupby("sex")["offer"]
    found = by_sex(run, "selection_rates", segment="offer")
    assert (
        found[["people", "selected"]].to_numpy().tolist() == reached.agg(["size", "sum"]).to_numpy().tolist()
    )
    assert "At the offer stage" in report(run, "nyc_ll144_summary.html")


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [{"decision": "tier", "multiclass": True}, {"list_id": "list"}, {"list_id": "list", "top_k": 2}],
    ids=["classes", "ranking", "shortlist"],
)
def test_scoring_rates_do_not_depend_on_what_is_done_with_the_score(tmp_path, rows, keys):
    run = make_run(tmp_path, rows, **BOTH, **keys, score="score", hide_counts_under=3)
    above = (rows["score"] > rows["score"].median()).groupby(rows["sex"]).sum()
    assert by_sex(run, "scoring_rates")["above_median"].to_dict() == above.to_dict()


def test_an_amount_and_a_metric_of_your_own_are_recorded_in_their_units(tmp_path, rows):
    keys = {"amount": "score", "actual": "cost", "metrics": "mean,mae,Call_backs", "groups": "sex"}
    own = {"Call_backs": {"of": "good", "worse": "lower"}}
    reasons = {"metrics": {"call_backs": "Ours."}}
    run = make_run(tmp_path, rows, **keys, own_metrics=own, justifications=reasons, frameworks="eu_ai_act")
    means = rows.groupby("sex")["score"].mean()
    gap = run.load("eu_ai_act_results").query("metric == 'mean'").dropna(subset="disparity").iloc[0]
    assert gap["disparity"] == pytest.approx(means[gap["group"]] - means[gap["reference"]])
    rules = run.load("eu_ai_act_thresholds").query("threshold == 'target'")["rule"].tolist()
    assert rules == [
        "a gap of at most 0.2 standard deviations (and 5% of the reference group’s mean, if no amount is "
        "negative)",
        "at most a ratio of 1.25",
        "a gap of at most 10 points",
    ]
    assert run.load("eu_ai_act_metrics").set_index("metric").loc["Call_backs", "reason"] == "Ours."
    assert run.load("coverage").set_index("attribute").loc["sex", "status"] == "audited"
    assert not wb.conclude(run, []).screen().markup and not re.search(r"\bnan\b", report(run))


def test_no_hidden_count_follows_from_all_of_a_runs_tables_together(tmp_path, rows):
    rows = rows.assign(job=rows["job"].mask(rows.index % 12 == 0, "Legal"), hired=rows["tier"] == "top")
    keys = {"decision": "hired", "score": "score", "label": "good", "by": "job", "hide_counts_under": 11}
    run = make_run(tmp_path, rows, **BOTH, **keys)
    cells = rows[["sex", "race", "job"]].drop_duplicates()
    cells["sex+race"] = cells["sex"] + "+" + cells["race"]

    def summed(table):
        """Each row as the 0 or 1 that it takes of each cell of sex, race and job."""
        table = table.rename(columns={"category": "group"})
        return [
            (cells[attribute] == group) & (pd.isna(job) or cells["job"] == job)
            for attribute, group, job in table.reindex(columns=["attribute", "group", "segment"]).to_numpy()
        ]

    known, files = [cells["job"].notna(), *(cells["job"] == job for job in cells["job"])], 0
    for path in run.folder.glob("metrics/*.csv"):
        table = run.load(path.stem)
        if "attribute" in table and {"group", "category"} & set(table):
            files += 1
            shown = table[
                table.select_dtypes("number")
                .drop(columns=["limit", "target", "known_people"], errors="ignore")
                .notna()
                .any(axis=1)
            ]
            known += summed(shown[shown["attribute"].isin(cells.columns)])
    known = np.unique(np.array(known, dtype=float), axis=0)
    hidden = np.array(summed(run.load("rates").query("metric == 'selection_rate' and hidden")), dtype=float)
    assert files > 10 and 0 < len(hidden) < len(known)
    assert (np.abs(hidden - hidden @ np.linalg.pinv(known) @ known).max(axis=1) > 1e-6).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"decision": "screen"}, "“Selected” means a positive value of “screen”."),
        (
            {"score": "score", "threshold": 30, "adverse": True},
            "“Selected” means a value under 30 in “score”.",
        ),
        (
            {"score": "score", "list_id": "list", "top_k": 2},
            ">The audit treats a place nearer the top of the list as",
        ),
    ],
)
def test_the_summary_says_what_a_selection_is(tmp_path, rows, keys, said):
    assert said in report(make_run(tmp_path, rows, **BOTH, **keys), "nyc_ll144_summary.html")
