"""The runner publishes for any series of notebooks."""

import nbformat
import pytest

from audit_lib import InputError
from audit_lib.run.runner import run_audit
from tests.support import Params, file_hashes

FINDINGS_ALONE = """
import json, pathlib
finding = {"title": "Names leak", "severity": "critical", "claim": "Most leak.", "kind": "gap"}
stored = {"verdict": "do_not_deploy", "summary": "", "findings": [finding], "verdicts": {}, "affected": ""}
pathlib.Path(run_folder, "findings.json").write_text(json.dumps(stored));
"""


@pytest.fixture
def params(tmp_path):
    cells = [nbformat.v4.new_code_cell(source) for source in ('run_folder = ""', FINDINGS_ALONE)]
    cells[0].metadata["tags"] = ["parameters"]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "01_only.ipynb")
    return Params(data="synthetic", notebooks=str(tmp_path), model_card=str(tmp_path / "card.md"))


def test_a_run_with_findings_but_no_tables_is_published(params, tmp_path, webhook):
    (tmp_path / "card.md").write_text("# Model\n")
    run = run_audit(params, tmp_path / "outputs")
    section = (run.folder / "model_card.md").read_text()
    assert "| critical | Names leak |" in section
    assert (tmp_path / "card.md").read_text() == f"# Model\n\n{section}"
    assert [body["findings"][0]["title"] for _, _, body in webhook.posts] == ["Names leak"]
    assert {"model_card.md", "incident.json"} <= set(run.manifest["files"])
    assert file_hashes(run.folder) == run.manifest["files"]


def test_a_bad_card_stops_the_run_before_it_starts(params, tmp_path):
    (tmp_path / "card.md").write_text("<!-- bias-audit:start -->\n")
    with pytest.raises(InputError, match="Correct the markers"):
        run_audit(params, tmp_path / "outputs")
    assert not (tmp_path / "outputs").exists()
