import re
import statistics
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import audit_lib
from audit_lib import InputError
from tests.report.records.runs import make_run, report

EXAMPLE = Path(__file__).parents[3] / "params" / "nyc_ll144.yaml"
KEYS = {"groups": "gender,Ethnicity", "decision": "hired", "count": "n", "frameworks": "nyc_ll144"}
# (hired, applied)
CELLS = {
    ("F", "big"): (160, 400),
    ("M", "big"): (200, 400),
    ("F", "tiny"): (19, 19),
    ("M", "edge"): (12, 20),
    ("F", ""): (30, 61),
    ("", "big"): (20, 50),
    ("M", "Prefer not to say"): (50, 50),
}


def counted(cells):
    rows = [(*who, yes, n) for who, (k, total) in cells.items() for yes, n in ((1, k), (0, total - k))]
    return pd.DataFrame(rows, columns=["gender", "Ethnicity", "hired", "n"])


def categories(run, attribute, view="selection_rates"):
    table = run.load(f"nyc_ll144_{view}")
    return table[table["attribute"] == attribute].set_index("category")


def test_every_ratio_is_printed_with_no_pass_mark(tmp_path):
    run = make_run(tmp_path, counted(CELLS), **KEYS)
    race = categories(run, "Ethnicity")
    assert race["impact_ratio"].dropna().to_dict() == pytest.approx(
        {"big": 380 / 850, "edge": 0.6, "tiny": 1}
    )
    unknown = run.load("nyc_ll144_selection_rates").query("category == 'unknown'")
    assert unknown["people"].tolist() == [50, 61 + 50, 50 + 61 + 50]
    summary = report(run, "nyc_ll144_summary.html")
    assert "independent auditor" in summary and "Not ready to publish" in summary and "0.447" in summary
    assert re.search("“Prefer not to say”[^.]*unknown", summary) and "no scoring rates" in summary
    assert not any(word in summary for word in (">pass", "fail", "critical", "insufficient"))


def test_a_category_under_two_percent_of_the_known_may_be_left_out_with_a_reason(tmp_path):
    # Of 1,000 with a known ethnicity, `tiny` is 1.9% and `edge` exactly 2%. The unknown do not count.
    cells = CELLS | {("", "big"): (20, 161), ("F", ""): (30, 500)}
    run = make_run(tmp_path, counted(cells), **KEYS, publication={"exclude_small": "Too few."})
    race = categories(run, "Ethnicity")
    assert race["impact_ratio"].dropna().to_dict() == pytest.approx({"big": 380 / 961 / 0.6, "edge": 1})
    assert race.loc["tiny", ["people", "selection_rate"]].tolist() == [19, 1]
    summary = report(run, "nyc_ll144_summary.html")
    assert "Reason: Too few." in summary and "1,000 of known category" in summary


def test_with_every_entry_given_the_page_has_no_disclaimer(tmp_path):
    stated = {
        key: f"Our {key}" for key in ("employer", "tool", "vendor", "auditor", "data_source", "data_period")
    }
    run = make_run(tmp_path, counted(CELLS), **KEYS, publication=stated | {"distribution_date": "2026-01-05"})
    summary = report(run, "nyc_ll144_summary.html")
    assert all(words in summary for words in stated.values())
    assert not any(
        words in summary for words in ("Not ready", "MISSING", "are not a bias audit", "params", "`")
    )


@pytest.mark.parametrize("adverse", [False, True])
def test_a_tool_that_only_scores_needs_no_cut(tmp_path, adverse):
    scores = {"F": [1] * 50 + [3] * 30 + [5] * 20, "M": [1] * 20 + [3] * 30 + [5] * 50}
    frame = pd.DataFrame([(sex, score) for sex in scores for score in scores[sex]], columns=["sex", "score"])
    run = make_run(
        tmp_path, frame, groups="sex", score="score", frameworks="nyc_ll144", adverse=adverse, checked=True
    )
    assert f"its share scored {'below' if adverse else 'above'} the median" in report(run)
    rates = categories(run, "sex", "scoring_rates").drop("unknown")
    assert rates["scoring_rate"].tolist() == ([0.5, 0.2] if adverse else [0.2, 0.5])
    assert run.load("impact")["ratio"].tolist() == rates["impact_ratio"].tolist()
    assert run.load("nyc_ll144_selection_rates").empty
    with pytest.raises(InputError, match=r"'score'.*threshold"):
        audit_lib.audit(frame, groups="sex", score="score", outputs=tmp_path)


def test_no_ratio_is_taken_against_a_hidden_rate(tmp_path):
    cells = {("F", "a"): (100, 400), ("M", "a"): (200, 400), ("F", "b"): (16, 19), ("F", "c"): (30, 60)}
    run = make_run(tmp_path, counted(cells), **KEYS, hide_counts_under=11)
    race = categories(run, "Ethnicity")
    assert race["impact_ratio"].isna().all() and race.loc["b"][["people", "selected"]].isna().all()
    assert race.loc["a", "remark"] == "the highest rate is hidden"


def test_a_missing_attribute_is_a_data_gap(tmp_path):
    run = make_run(tmp_path, counted(CELLS), **KEYS | {"groups": "gender"})
    assert "no attribute gives race" in report(run, "nyc_ll144_summary.html")
    assert categories(run, "gender").loc["F", "impact_ratio"] == pytest.approx((209 / 480) / (262 / 470))


def test_the_examples_scoring_rates_are_the_shares_strictly_above_the_median(tmp_path):
    run = make_run(tmp_path, None, params_file=EXAMPLE, threshold=5)
    table = pd.read_csv(EXAMPLE.with_suffix(".csv"))
    rows = table.loc[table.index.repeat(table["applicants"])]
    expected = (rows["score"] > rows["score"].median()).groupby(rows["sex"].to_numpy()).mean()
    found = categories(run, "sex", "scoring_rates").drop("unknown")
    assert found["scoring_rate"].to_dict() == pytest.approx(expected.to_dict())
    assert found["impact_ratio"].min() == pytest.approx(expected.min() / expected.max())


def test_the_few_between_the_median_and_the_cut_off_stay_hidden(tmp_path):
    scores = {"F": [1] * 50 + [6] * 3 + [9] * 40, "M": [1] * 70 + [6] * 20 + [9] * 40}
    frame = pd.DataFrame([(sex, score) for sex in scores for score in scores[sex]], columns=["sex", "score"])
    keys = {"groups": "sex", "score": "score", "threshold": 8, "frameworks": "nyc_ll144"}
    run = make_run(tmp_path, frame, **keys, hide_counts_under=11)
    assert categories(run, "sex").loc["F", "selected"] == 40
    assert np.isnan(categories(run, "sex", "scoring_rates").loc["F", "above_median"])
    assert run.load("thresholds").empty


@pytest.mark.parametrize("counted", [False, True])
@pytest.mark.parametrize("counts", [(3, 0, 2, 1), (2, 1, 0, 4)])
def test_the_median_is_exact_from_rows_and_from_counts(tmp_path, counts, counted):
    """Six scores have their median between two of them, and seven on one. Three people have no score."""
    table = pd.DataFrame({"sex": list("FMFMF"), "score": [-5, 0.5, 2, 4, None], "n": [*counts, 3]})
    rows = table.loc[table.index.repeat(table["n"])]
    keys = {"groups": "sex", "score": "score", "frameworks": "nyc_ll144", "hide_counts_under": 0}
    run = make_run(tmp_path, table, count="n", **keys) if counted else make_run(tmp_path, rows, **keys)
    median = statistics.median(rows["score"].dropna())
    assert re.search(rf"median[^.]*\b{abs(median):g}\b", report(run))
    above = (rows["score"] > median).groupby(rows["sex"].to_numpy()).sum()
    assert (
        categories(run, "sex", "scoring_rates")["above_median"].drop("unknown").to_dict() == above.to_dict()
    )


def test_the_page_for_publication_hides_what_the_other_tables_hide(tmp_path):
    # Race, people, and rows a person. D has many rows and few people, and E few of either.
    sizes = (("A", 400, 1), ("B", 300, 1), ("C", 200, 1), ("D", 4, 15), ("E", 7, 1))
    rows = [(race, f"{race}{one}") for race, many, each in sizes for one in range(many) for _ in range(each)]
    frame = pd.DataFrame(rows, columns=["race", "person"]).assign(hired=lambda own: own.index % 2)
    keys = {"groups": "race", "decision": "hired", "cluster": "person", "frameworks": "nyc_ll144"}
    run = make_run(tmp_path, frame, **keys, hide_counts_under=11)
    rates, race = run.load("rates"), categories(run, "race")
    assert set(race.index[race["people"].isna()]) == set(rates["group"][rates["value"].isna()]) >= {"D", "E"}
