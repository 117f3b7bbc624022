from pathlib import Path

import pytest

from tests.report.records.runs import make_run, report, selected
from tests.support import ROOT, load_params, main

OWN = """title: House <rules>
citation: Model risk policy, section 4
as_of: 2026-01-31
wants: [sex, veteran]
records:
  - {view: results, title: "Rates: [all]/groups"}
"""


def test_a_framework_of_your_own_is_found_beside_the_params(tmp_path):
    (tmp_path / "house rules.yaml").write_text(OWN)
    (tmp_path / "audit.yaml").write_text("groups: [sex]\ndecision: hired\nframeworks: [house rules.yaml]\n")
    run = make_run(tmp_path, selected(f=(20, 50), m=(40, 60)), params_file=tmp_path / "audit.yaml")
    assert run.load("house_rules_results")["value"].tolist() == pytest.approx([0.4, 2 / 3])
    assert "House &lt;rules&gt;" in report(run) and "section 4. As of 2026-01-31" in report(run)
    coverage = run.load("coverage").set_index("kind")
    assert coverage.loc["Veteran", ["wanted_by", "status"]].tolist() == ["House <rules>", "data_gap"]


def test_coverage_is_an_editable_default(tmp_path):
    changed = {"age": ["Our policy"], "postcode": []}
    run = make_run(
        tmp_path, selected(f=(20, 50), m=(40, 60)), groups="sex", decision="hired", coverage=changed
    )
    assert run.load("coverage")[["kind", "wanted_by", "status"]].to_numpy().tolist() == [
        ["Sex or gender", "EU AI Act Art. 9, SR 11-7, SOX/SEC, EEOC", "audited"],
        ["Race or ethnicity", "SR 11-7, SOX/SEC, EEOC", "data_gap"],
        ["Age", "Our policy", "data_gap"],
        ["Disability", "EU AI Act Art. 9", "data_gap"],
    ]
    assert "SR 26-2" in report(run) and "Records for regulators" not in report(run)
    assert not (run.folder / "records.xlsx").exists()


def test_an_attributes_kind_comes_from_whole_words_or_the_params(tmp_path):
    groups = ["ApplicantGender", "race/ethnicity", "language", "wage_band", "age2", "sex_orientation", "grp"]
    people = selected(f=(20, 50), m=(40, 60))
    people = people.assign(**dict.fromkeys(groups, people["sex"]))
    keys = {"groups": groups, "attribute_kinds": {"GRP": "Sex"}, "intersectional": False}
    coverage = make_run(tmp_path, people, decision="hired", **keys).load("coverage")
    assert coverage.query("status == 'audited'").groupby("kind")["attribute"].agg(list).to_dict() == {
        "Sex or gender": ["ApplicantGender", "grp"],
        "Race or ethnicity": ["race/ethnicity"],
        "Age": ["age2"],
        "Other": ["language", "wage_band", "sex_orientation"],
    }


@pytest.mark.parametrize("name", ["eu_ai_act", "nyc_ll144"])
def test_each_example_names_its_framework(name):
    assert load_params(ROOT / "params" / f"{name}.yaml").frameworks == [name]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["frameworks=eu_ai"], "Did you mean 'eu_ai_act'?"),
        (["frameworks=gone.yaml"], "gone.yaml"),
        (["frameworks=uncited.yaml"], "'citation' is missing"),
        (["frameworks=odd.yaml"], "'records.0.view' is 'rates'"),
        (["frameworks=nyc_ll144", "intersectional=false"], "intersectional: true"),
        (["frameworks=nyc_ll144", "weight=income"], "Leave out `weight`"),
        (["frameworks=nyc_ll144", "rank=income"], "no table for a `rank` alone"),
        (["justifications.metrics.trp=x"], "there is no 'trp'"),
        (["frameworks=eu_ai_act", "justifications.data_gaps.rase.owner=x"], "Did you mean 'race'?"),
        (["attribute_kinds.group=sexx"], "Did you mean 'sex'?"),
        (["justifications.subgroups.grop=x"], "Did you mean 'group'?"),
        (["waivers=[{finding: gap-group, reason: x}]"], "'waivers.0.expires' is missing"),
        (["waivers=[{finding: gap-group, reason: ' ', expires: 2030-01-01}]"], "empty reason"),
    ],
)
def test_bad_input_stops_before_any_notebook(settings, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("uncited.yaml").write_text(OWN.replace("citation: Model risk policy, section 4\n", ""))
    Path("odd.yaml").write_text(OWN.replace("results", "rates"))
    assert main(["run", *(f"--set={setting}" for setting in settings)]) == 2
    assert message in capsys.readouterr().err
    assert not Path("outputs").exists()
