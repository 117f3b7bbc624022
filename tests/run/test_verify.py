import json
import re
from pathlib import Path

import nbformat
import pytest
import yaml

from tests.report.records.runs import make_run, selected
from tests.run.series import without_diagnosis
from tests.support import Stored, edit_manifest, finish, main

TABLE, KEYS = selected(f=(100, 400), m=(200, 400)), {"groups": "sex", "decision": "hired"}


@pytest.fixture
def verify(capsys):
    def call(run, *flags):
        status = main(["verify", str(run.folder), *flags])
        return status, "".join(capsys.readouterr())

    return call


def test_it_names_what_changed(tmp_path, verify):
    run = make_run(tmp_path, TABLE, **KEYS)
    (run.folder / ".DS_Store").write_text("")
    assert verify(run)[0] == 0
    with (run.folder / "metrics/rates.csv").open("a") as file:
        file.write(" ")
    (run.folder / "data/output_log.parquet").unlink()
    (run.folder / "extra.txt").write_text("")
    status, said = verify(run, "--rerun")
    assert status == 1 and "Nothing was rerun" in said
    assert said.splitlines()[:3] == [
        "changed: metrics/rates.csv",
        "missing: data/output_log.parquet",
        "added: extra.txt",
    ]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"status": "failed"}, "did not finish"),
        ({"files": {}}, "did not finish"),
        ({"data_sha256": "0"}, "changed: manifest.json (data_sha256)"),
    ],
)
def test_a_manifest_that_proves_nothing_fails(tmp_path, verify, change, said):
    run = make_run(tmp_path, TABLE, **KEYS)
    edit_manifest(run, **change)
    status, output = verify(run)
    assert status == 1 and said in output


def test_a_folder_that_is_no_run_is_bad_input(tmp_path, capsys):
    assert main(["verify", str(tmp_path)]) == 2
    assert "not a run folder" in capsys.readouterr().err


@pytest.mark.slow
def test_a_whole_run_fails_its_gate_and_is_reproduced(
    tmp_path, monkeypatch, capsys, verify, no_kernels, small_forest
):
    page, card = tmp_path / "summary.md", tmp_path / "card.md"
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(page))
    card.write_text("# Model\n")
    settings = [str(Path(__file__).parents[2] / "params" / "nyc_ll144.yaml"), f"--set=model_card={card}"]
    assert main(["run", *settings, "--gate", "--outputs", str(tmp_path / "outputs")]) == 1
    run = Stored(Path(capsys.readouterr().out.splitlines()[-1]))
    assert "gap-race_ethnicity" in page.read_text()
    assert page.read_text().strip() == (run.folder / "gate.md").read_text().strip()
    assert json.loads((run.folder / "metrics/gate.json").read_text())["passed"] is False
    assert "nyc_ll144_summary.html" in (run.folder / "report.html").read_text()

    card.write_text("# Model\n")
    status, said = verify(run, "--rerun")
    assert status == 0, said
    assert card.read_text() == "# Model\n"
    assert {path.name for path in (tmp_path / "outputs").iterdir()} == {run.folder.name, "latest"}


@pytest.mark.slow
def test_a_run_of_protocol_1_reproduces_its_counts_and_says_why_not_the_rest(verify, tmp_path, no_kernels):
    stored = Path(__file__).parents[1] / "formats" / "1"
    settings = [
        f"--set=data={stored / 'worked_example.csv'}",
        f"--set=notebooks={without_diagnosis(tmp_path)}",
    ]
    status, said = verify(Stored(stored / "run"), "--rerun", "--trust", *settings)
    assert status == 1
    assert re.search(r"protocol_version\D*1\D*3", said) and "the release" in said
    assert not [name for name in ("rates", "confusion", "parity") if f"metrics/{name}.csv" in said]


@pytest.mark.parametrize("key", ["model", "notebooks"])
def test_code_that_a_run_names_is_executed_only_with_trust(tmp_path, verify, key):
    run, mark = make_run(tmp_path, TABLE, **KEYS), tmp_path / "executed"
    code = f"open({str(mark)!r}, 'w').close()\ndef decide(rows): return rows['sex'] == 'm'"
    run.data("sent.py").write_text(code)
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)]), run.data("01_a.ipynb"))
    named = {"model": "data/sent.py:decide", "notebooks": "data"}[key]
    params = yaml.safe_load((run.folder / "params.yaml").read_text()) | {key: named, "allow_pickle": True}
    (run.folder / "params.yaml").write_text(yaml.safe_dump(params))
    finish(run)
    status, said = verify(run, "--rerun")
    assert (status, "--trust" in said, f"{key}: " in said) == (2, True, True)
    assert main(["export", str(run.folder), "--output", str(tmp_path / "run.zip")]) == 0
    assert not mark.exists()
    if key == "notebooks":
        verify(run, "--rerun", "--trust")
        assert mark.exists()
