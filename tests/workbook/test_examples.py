"""Whole runs on real kernels, against figures from outside the code."""

import json
import re

import nbformat
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.model_selection import train_test_split

from tests.report.test_evidence import assert_figures_are_cells
from tests.support import ROOT, Stored, load_params, manifest_of, one, visible_text, work_through

FIELDS = "id title severity attribute group claim magnitude evidence mechanisms rejected action owner due"


def report_of(folder):
    return visible_text((folder / "report.html").read_text())


def applicants_of(folder):
    return pd.read_parquet(folder / "data/table.parquet")


def test_the_synthetic_cells_are_the_published_ones(loans_run):
    sizes = Stored(loans_run).load("cell_sizes")
    whole = [one(sizes, part="all", group=name) for name in "FM"]
    assert [(row.people, round(row.base_rate, 6)) for row in whole] == [(1951, 0.390569), (3049, 0.5041)]
    held_out = [one(sizes, part="held out", group=name) for name in "FM"]
    assert [(row.negatives, row.positives) for row in held_out] == [(357, 229), (453, 461)]
    tpr = [one(Stored(loans_run).load("rates"), group=name, metric="tpr") for name in "FM"]
    assert [(row.numerator, row.denominator) for row in tpr] == [(146, 229), (291, 461)]


def test_the_odds_ratio_is_that_of_a_plain_logit_on_the_training_rows(loans_run):
    applicants = applicants_of(loans_run)
    training, _ = train_test_split(
        applicants, test_size=0.3, random_state=42, stratify=applicants[["group", "approved"]]
    )
    design = training[["credit_score", "income", "debt_ratio", "postcode_band"]].assign(
        male=1.0 * (training["group"] == "M")
    )
    fit = sm.Logit(training["approved"], sm.add_constant(design)).fit(disp=False)
    effect = one(Stored(loans_run).load("label_effects"), attribute="group")
    assert pd.Series([effect.odds_ratio]).transform("log")[0] == pytest.approx(fit.params["male"], abs=1e-5)
    assert (round(effect.odds_low, 2), round(effect.odds_high, 2)) == (1.48, 2.10)


def test_the_default_run_names_its_mechanisms(loans_run):
    result = json.loads((loans_run / "findings.json").read_text())
    named = {finding["mechanisms"][0]: finding for finding in result["findings"]}
    assert {name: finding["severity"] for name, finding in named.items()} == {
        "proxy": "high",
        "label_bias": "high",
        "representation": "medium",
    }
    assert "postcode band" in named["proxy"]["title"] and named["proxy"]["features"] == ["postcode_band"]
    assert all(finding[field] for finding in result["findings"] for field in FIELDS.split())
    assert (result["verdict"], result["summary"].endswith("do not deploy.")) == ("do_not_deploy", True)
    assert one(Stored(loans_run).load("probe"), attribute="group").auc == pytest.approx(0.77, abs=0.02)
    assert re.search(r"5\.4 points[^.]*−2\.2 to 13\.1", report_of(loans_run))
    assert Stored(loans_run).load("checklist")["met"].all()


def test_scenarios_count_the_rows_that_meet_them(loans_run):
    applicants, mix = applicants_of(loans_run), Stored(loans_run).load("scenario_mix")
    inside = {
        "Thin file": applicants["years_employed"] < 2,
        "Any field missing": applicants.isna().any(axis=1),
    }
    for scenario, rows in inside.items():
        share = one(mix, scenario=scenario, group="F", metric="mix")
        assert (share.numerator, share.denominator) == (
            (rows & (applicants["group"] == "F")).sum(),
            rows.sum(),
        )


def test_the_folder_is_complete_and_only_data_holds_rows(loans_run):
    manifest = manifest_of(Stored(loans_run))
    assert (manifest["status"], manifest["format_version"], manifest["seed"]) == ("finished", 3, 42)
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d{6}Z_loans", loans_run.name)
    assert (
        len(list(loans_run.glob("notebooks/*.ipynb"))) == len(list(loans_run.glob("notebooks/*.html"))) == 5
    )
    assert load_params(loans_run / "params.yaml").model_dump(exclude={"targets"}) == load_params(
        ROOT / "params/loans.yaml"
    ).model_dump(exclude={"targets"})
    assert list(pd.read_csv(loans_run / "metrics/rates.csv"))[-3:] == [
        "protocol_version",
        "data_sha256",
        "model_version",
    ]
    incomes = [f"{income:.6f}"[:-2] for income in applicants_of(loans_run)["income"][:300]]
    files = [path for path in loans_run.rglob("*") if path.is_file() and path.parent.name != "data"]
    shared = "".join(
        pd.read_parquet(path).to_csv() if path.suffix == ".parquet" else path.read_text() for path in files
    )
    assert not [income for income in incomes if income in shared]


@pytest.mark.slow
def test_one_seed_gives_byte_identical_metrics(loans_run, tmp_path):
    again = work_through(tmp_path, params_file=ROOT / "params/loans.yaml").run.folder
    first, second = (
        {path.name: path.read_bytes() for path in (folder / "metrics").iterdir()}
        for folder in (loans_run, again)
    )
    assert [name for name in first | second if first.get(name) != second.get(name)] == []


@pytest.mark.slow
def test_the_worked_example(finished):
    folder = finished("worked", ROOT / "params/worked_example.yaml")
    for figure in (
        "24.0 points",
        "2.5 times",
        "0.577",
        "691 more applicants a year",
        "insufficient data 9 of 22 between 0.23 and 0.61",
        "80.0% for women and 80.8% for men",
    ):
        assert figure in report_of(folder)
    assert not re.search(r"40\.9%\D*9 of 22", report_of(folder))
    resampled = one(Stored(folder).load("bootstrap"))
    assert (resampled.bootstrap_low, resampled.bootstrap_high) == pytest.approx((0.169, 0.311), abs=0.006)


def example(name, data, folder, *settings, brief=False):
    keys = {"params_file": ROOT / f"params/{name}.yaml", "data": str(data)}
    return work_through(folder, **keys, **dict(setting.split("=") for setting in settings), brief=brief)


@pytest.mark.slow
def test_compas(shared_data, tmp_path, small_forest):
    worked = example("compas", shared_data / "compas.csv", tmp_path)
    assert_figures_are_cells(worked.run)
    lead = worked.conclusion.findings[0]
    assert (lead.group, lead.reference, lead.metric, lead.severity) == (
        "African-American",
        "Caucasian",
        "fpr",
        "critical",
    )
    for text in (
        "805 of 1,795",
        "349 of 1,488",
        "wrongly rated higher risk",
        "error rates is forced",
    ):
        assert text in worked.report
    # 12 of its 18 were flagged. The reference is behind only the best-placed group, and is not named here.
    assert "Native American" in worked.conclusion.summary
    assert any("34.8% against 21.0%" in one for one in lead.echoes)


@pytest.mark.slow
def test_adult(shared_data, tmp_path, small_forest):
    worked = example(
        "adult",
        shared_data / "adult.data.gz",
        tmp_path,
        "sample_rows=5000",
        "repair_candidates=3",
        brief=True,
    )
    assert_figures_are_cells(worked.run)
    sizes = [one(worked.run.load("cell_sizes"), part="all", group=name) for name in ("Female", "Male")]
    assert [(row.positives, row.people) for row in sizes] == [(1179, 10_771), (6662, 21_790)]
    assert one(worked.run.load("probe"), attribute="sex").reading == "effectively present"
    assert worked.run.load("probe_importance").query("attribute == 'sex'")["feature"].iat[0] == "relationship"
    # It tells much the same as `relationship`, so shuffling it alone hardly hurts the probe.
    assert "marital-status" in set(
        worked.run.load("neutralised").query("attribute == 'sex' and drives")["feature"]
    )


@pytest.mark.slow
def test_german(shared_data, tmp_path, small_forest):
    sizes = (
        example("german", shared_data / "german.data", tmp_path, brief=True)
        .run.load("cell_sizes")
        .query("part == 'all'")
    )
    assert sizes[["positives", "people"]].to_numpy().tolist() == [[110, 190], [590, 810]]


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/**/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_are_committed_clean_with_short_cells(path):
    code = [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in code)
    assert [cell.id for cell in code if "parameters" in cell.metadata.get("tags", [])] == ["parameters"]
    assert not [
        cell.id for cell in code if len(cell.source.splitlines()) > 15 and "import" not in cell.source
    ]
