import json
import zipfile

import pandas as pd
import pytest

from tests.report.records.runs import make_run, selected
from tests.support import Stored, edit_manifest, finish, main, manifest_of

TABLE = selected(f=(100, 400), m=(200, 400))
KEYS = {"groups": "sex", "decision": "hired", "frameworks": "eu_ai_act"}


@pytest.fixture
def export(capsys):
    def call(run, *flags):
        assert main(["export", str(run.folder), *flags]) == 0
        return zipfile.ZipFile(capsys.readouterr().out.splitlines()[-1])

    return call


def test_the_zip_has_no_rows_and_still_verifies(tmp_path, export, capsys):
    run = make_run(tmp_path, TABLE, **KEYS)
    (run.folder / ".env").write_text("TOKEN=1")
    with export(run) as archive:
        names = {name.partition("/")[2] for name in archive.namelist()}
        archive.extractall(tmp_path / "received")
    assert names == {
        "manifest.json",
        *(name for name in manifest_of(run)["files"] if not name.startswith("data/")),
    }
    received = tmp_path / "received" / run.folder.name
    assert (received / "metrics/rates.csv").read_bytes() == (run.folder / "metrics/rates.csv").read_bytes()
    assert main(["verify", str(received)]) == 0
    assert "data/ was left out" in capsys.readouterr().out
    (received / "gate.md").unlink()
    assert main(["verify", str(received)]) == 1


def test_credentials_and_local_folders_stay_behind(tmp_path, export):
    folder = tmp_path / "Zoë's private folder, with a name that is long enough for YAML to fold it"
    folder.mkdir()
    address = "https://ann:hunter2@models.example/sesame/score?key=abc123&v=2"
    run = make_run(folder, TABLE, **KEYS, model=address)
    (run.folder / "cell.ipynb").write_text(
        json.dumps({"run_folder": str(run.folder), "data": run.params.data})
    )
    (run.folder / "cell.html").write_text(
        f"{address.replace('&', '&amp;')} {run.params.data}".replace("'", "&#39;")
    )
    run.save(sources=pd.DataFrame({"place": [run.params.data, None], "files": [1, 2]}))
    finish(run)
    run = Stored(run.folder.parent.rename(tmp_path / "moved") / run.folder.name)
    with export(run, "--output", str(tmp_path / "out.zip")) as archive:
        everything = b"".join(map(archive.read, archive.namelist())).decode(errors="replace")
        archive.extractall(tmp_path / "received")
    for secret in ("hunter2", "sesame", "abc123", "private folder", str(tmp_path)):
        assert secret not in everything
    assert "model: https://models.example\n" in everything and "data: people.csv\n" in everything
    received = tmp_path / "received" / run.folder.name
    assert json.loads((received / "cell.ipynb").read_text())["data"] == "people.csv"
    assert Stored(received).load("sources").fillna("").values.tolist() == [
        ["people.csv", 1],
        ["", 2],
    ]
    original = json.loads((received / "manifest.json").read_text())["exported"]["redacted"]
    assert original["params.yaml"] == manifest_of(run)["files"]["params.yaml"]
    assert main(["verify", str(received)]) == 0


def test_it_refuses_what_would_mislead(tmp_path, capsys):
    run = make_run(tmp_path, TABLE, **KEYS)
    assert main(["export", str(run.folder), "--output", str(run.folder / "a.zip")]) == 2
    (run.folder / "report.html").write_text("All is well.")
    assert main(["export", str(run.folder)]) == 2
    assert "changed: report.html" in capsys.readouterr().err
    edit_manifest(run, status="failed")
    assert main(["export", str(run.folder)]) == 2
    assert not list(tmp_path.rglob("*.zip*"))
