"""A service that was started with `--params`."""

from types import SimpleNamespace

import pytest

from tests.service.client import needs_extra, serving
from tests.service.tables import selecting
from tests.support import main, manifest_of

pytestmark = needs_extra

SCORED = """groups: [gender, age_band]
score: risk
threshold: 600
reference: {age_band: a}
justifications: {subgroups: {age_band: As reported.}}
metrics: [tpr]
hide_counts_under: 11
"""
DECIDED = """groups: [gender, age]
decision: prediction
label: outcome
adverse: false
limits: {impact_warning: 0.95}
frameworks: eu_ai_act,nyc_ll144
"""


def started(folder, text):
    """Gives a function that posts a request, and returns its status, its answer and its run."""
    rows = selecting(94).assign(age_band=["a", "b"] * 200, age=30)
    rows.assign(risk=500 + 200 * rows["prediction"], y=rows["outcome"]).to_csv(
        folder / "rows.csv", index=False
    )
    (folder / "workspace.yaml").write_text(text)
    with serving(folder, "--allow", folder, "--params", folder / "workspace.yaml") as service:

        def ask(**keys):
            request = {"model_id": "fraud", "dataset_uri": (folder / "rows.csv").as_uri()}
            answer = service.call("POST", "evaluate", json=request | keys)
            result = answer.json()
            return SimpleNamespace(
                status=answer.status_code, result=result, run=answer.ok and service.run_of(result)
            )

        yield ask


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    yield from started(tmp_path_factory.mktemp("scored"), SCORED)


@pytest.fixture(scope="module")
def decided(tmp_path_factory):
    yield from started(tmp_path_factory.mktemp("decided"), DECIDED)


def test_a_request_may_add_to_the_workspace_and_repeat_it(scored):
    own = {"protected_features": "Gender,age", "bands": {"age": [40]}, "label_column": "y", "adverse": True}
    same = {"prediction_column": "risk", "threshold": "600", "min_count": 30, "non_answers": []}
    params = scored(**own, **same).run.params
    assert (params.groups, params.bands) == (["gender", "age_band", "age"], {"age": [40]})
    assert (params.score, params.label, params.adverse, params.reference) == (
        "risk",
        "y",
        True,
        {"age_band": "a"},
    )


@pytest.mark.parametrize(("asked", "applied"), [(0, 11), (5, 11), (None, 11), (20, 20)])
def test_a_request_takes_the_workspaces_keys_and_can_only_hide_more(scored, asked, applied):
    params = scored(hide_counts_under=asked).run.params
    assert (params.groups, params.score, params.threshold) == (["gender", "age_band"], "risk", 600)
    assert (params.metrics, params.hide_counts_under) == (["selection_rate", "tpr"], applied)


@pytest.fixture(scope="module")
def evaluated(decided):
    return decided(hide_counts_under=0)


def test_a_request_cannot_switch_off_the_hiding_that_a_workspace_has_by_default(evaluated):
    assert "hide_counts_under" not in (evaluated.run.folder / "params.yaml").read_text()


def test_the_service_judges_by_the_workspaces_limits(evaluated):
    assert (evaluated.result["overall_pass"], evaluated.result["breaches"][0]["value"]) == (False, 0.94)


def test_the_records_are_those_of_the_evaluation_and_call_the_system_by_its_model_id(evaluated):
    run, groups = evaluated.run, evaluated.result["groups"]
    ratios = run.load("nyc_ll144_selection_rates").query("attribute == 'gender'")["impact_ratio"].dropna()
    assert ratios.tolist() == [row["dir"] for row in groups if row["feature"] == "gender"] == [0.94, 1]
    assert {"records.xlsx", "nyc_ll144_summary.html"} <= set(manifest_of(run)["files"])
    assert "Records for regulators" in (run.folder / "report.html").read_text()
    assert run.params.title == "fraud"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("non_answers", ["Black"]),
        ("real_groups", ["Declined"]),
        ("min_count", 100_000),
        ("intersectional", False),
        ("reference", {"gender": "female"}),
        ("bands", {"Age": [200]}),
        ("label_column", None),
        ("label_positive", 0),
        ("prediction_column", "outcome"),
        ("decision_positive", 0),
        ("threshold", 0.5),
        ("count", "weight"),
        ("adverse", True),
    ],
)
def test_a_request_cannot_change_the_workspaces_rules(decided, key, value):
    answer = decided(**{key: value})
    assert answer.status == 422 and answer.result["detail"].startswith(f"{key}: a request cannot change")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"limits": {"impact_warning": 0}}, "'limits' in a request"),
        ({"frameworks": "house.yaml"}, "cannot name a file"),
        ({"frameworks": "eu_ai"}, "Did you mean 'eu_ai_act'"),
        *(({key: "x"}, f"'{key}' for the service") for key in ("tiers", "amount", "by", "time", "weight")),
    ],
)
def test_what_a_request_cannot_ask_is_refused_by_name(scored, keys, words):
    answer = scored(**keys)
    assert answer.status == 422 and words in answer.result["detail"]


@pytest.mark.parametrize(
    ("text", "words"),
    [("by: job", "'by' for the service"), ("limit: 1", "Did you mean 'limits'"), ("frameworks: x", "no 'x'")],
)
def test_a_wrong_workspace_is_refused_at_the_start(tmp_path, monkeypatch, capsys, text, words):
    monkeypatch.setenv("BIAS_AUDIT_TOKEN", "t")
    monkeypatch.setattr("signal.signal", lambda *handler: None)
    (path := tmp_path / "workspace.yaml").write_text(text)
    assert main(["serve", "--port=0", "--outputs", str(tmp_path), "--params", str(path)]) == 2
    assert words in capsys.readouterr().err
