import json
import re
from pathlib import Path

import pandas as pd
import pytest

from audit_lib import InputError
from audit_lib import workbook as wb
from tests.report.test_evidence import assert_figures_are_cells
from tests.spans.runs import span_run
from tests.support import ROOT, existing_run, golden_documents, load_params, main

EXAMPLE = Path(__file__).parents[2] / "params" / "deidentification.yaml"
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    outputs = tmp_path_factory.mktemp("outputs")
    assert main(["run", str(EXAMPLE), "--outputs", str(outputs), "--gate"]) == 1
    return (outputs / "latest").resolve()


def test_the_example_finds_the_toy_models_fault(folder):
    conclusion = json.loads((folder / "findings.json").read_text(encoding="utf-8"))
    assert (conclusion["verdict"], conclusion["findings"][0]["group"]) == ("do_not_deploy", "Turkish")
    rates = pd.read_csv(folder / "metrics" / "rates.csv").set_index(["group", "metric"])
    assert rates.loc[("Turkish", "leakage_rate"), ["numerator", "denominator"]].tolist() == [730, 1286]
    assert rates["model_version"].str.startswith("sha256:").all()
    assert "toy set of rules" in (folder / "report.html").read_text(encoding="utf-8")
    assert_figures_are_cells(existing_run(folder))


def test_every_link_in_the_report_resolves(folder):
    links = re.findall(r'<a href="([^"]+)"', (folder / "report.html").read_text(encoding="utf-8"))
    assert any(".html#finding-1-" in link for link in links)
    for link in links:
        path, _, anchor = link.partition("#")
        target = (folder / (path or "report.html")).read_text(encoding="utf-8")
        assert not anchor or f'id="{anchor}"' in target


def test_no_file_holds_an_identifier_and_only_data_holds_ids(folder):
    documents = golden_documents()
    words = {one["text"][span["start"] : span["end"]] for one in documents for span in one["gold_spans"]}
    names = {word for word in words if len(word) > 5 and " " not in word}
    for path in folder.rglob("*.*"):
        text = (
            pd.read_parquet(path).to_csv()
            if path.suffix == ".parquet"
            else path.read_bytes().decode(errors="ignore")
        )
        assert names.isdisjoint(re.findall(r"\w+", text)), path
        assert path.parent.name == "data" or "turkish-01" not in text, path
    assert "turkish-01" in pd.read_csv(folder / "data" / "leaks.csv")["id"].tolist()


def test_the_example_runs_the_series_for_spans(folder):
    executed = sorted(path.name for path in folder.glob("notebooks/*.ipynb"))
    assert len(executed) == 5 and executed == sorted(
        path.name for path in ROOT.glob("notebooks/spans/*.ipynb")
    )


def test_with_no_parameters_a_notebook_takes_the_golden_suite(tmp_path, monkeypatch):
    monkeypatch.setenv("BIAS_AUDIT_OUTPUTS", str(tmp_path))
    assert wb.open_span_run().params.gold == "golden"
    with pytest.raises(InputError, match="decision belongs to an audit of decisions"):
        wb.open_span_run(settings={"decision": "hired"})


@pytest.mark.parametrize("name", ["dslim/bert-base-NER", "org/model-v1.0", "example"])
def test_a_models_name_is_not_taken_for_a_path(name):
    assert load_params(EXAMPLE, [f"model={name}"]).model == name


def test_a_models_folder_is_relative_to_the_params_file(tmp_path):
    (tmp_path / "models" / "ner").mkdir(parents=True)
    (tmp_path / "audit.yaml").write_text("gold: notes.jsonl\nmodel: models/ner\n")
    params = load_params(tmp_path / "audit.yaml")
    assert (Path(params.gold), Path(params.model)) == (tmp_path / "notes.jsonl", tmp_path / "models" / "ner")


def test_bad_predictions_stop_a_run_before_it_has_a_folder(tmp_path, write, capsys):
    masks = write("masks.jsonl", [{"id": "nobody", "spans": []}])
    settings = ["--set", "model=", "--set", f"predictions={masks}"]
    assert main(["run", str(EXAMPLE), *settings, "--outputs", str(tmp_path / "outputs")]) == 2
    assert "'nobody'" in capsys.readouterr().err
    assert not (tmp_path / "outputs").exists()


def test_a_masker_that_detects_nothing_fails_the_runs_gate_and_the_command(tmp_path, write):
    masks = write("masks.jsonl", [{"id": one["id"], "spans": []} for one in golden_documents()])
    assert main(["spans", "golden", "--predictions", str(masks), "--gate"]) == 1
    run, _ = span_run(tmp_path, None, "golden", predictions=str(masks))
    assert json.loads((run.folder / "metrics/gate.json").read_text())["passed"] is False
    conclusion = json.loads((run.folder / "findings.json").read_text(encoding="utf-8"))
    assert conclusion["verdict"] == "cannot_say" and "detected no identifier" in conclusion["summary"]
