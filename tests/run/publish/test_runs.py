"""The runner publishes for any series of notebooks."""

import nbformat
import pytest

from tests.support import Stored, file_hashes, main, manifest_of

FINDINGS_ALONE = """
import json, pathlib
finding = {"title": "Names leak", "severity": "critical", "claim": "Most leak.", "kind": "gap"}
stored = {"verdict": "do_not_deploy", "summary": "", "findings": [finding], "verdicts": {}, "affected": ""}
pathlib.Path(run_folder, "findings.json").write_text(json.dumps(stored));
"""


@pytest.fixture
def run_it(tmp_path):
    """Gives the exit status of a run with a model card."""
    cells = [nbformat.v4.new_code_cell(source) for source in ('run_folder = ""', FINDINGS_ALONE)]
    cells[0].metadata["tags"] = ["parameters"]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "01_only.ipynb")
    settings = [f"--set=notebooks={tmp_path}", f"--set=model_card={tmp_path / 'card.md'}"]
    return lambda: main(["run", "--set=data=synthetic", *settings, "--outputs", str(tmp_path / "outputs")])


def test_a_run_with_findings_but_no_tables_is_published(run_it, tmp_path, webhook):
    (tmp_path / "card.md").write_text("# Model\n")
    assert run_it() == 0
    run = Stored(tmp_path / "outputs/latest")
    section = (run.folder / "model_card.md").read_text()
    assert "| critical | Names leak |" in section
    assert (tmp_path / "card.md").read_text() == f"# Model\n\n{section}"
    assert [body["findings"][0]["title"] for _, _, body in webhook.posts] == ["Names leak"]
    assert {"model_card.md", "incident.json"} <= set(manifest_of(run)["files"])
    assert file_hashes(run.folder) == manifest_of(run)["files"]


def test_a_bad_card_stops_the_run_before_it_starts(run_it, tmp_path, capsys):
    (tmp_path / "card.md").write_text("<!-- bias-audit:start -->\n")
    assert run_it() == 2 and "Correct the markers" in capsys.readouterr().err
    assert not (tmp_path / "outputs").exists()
