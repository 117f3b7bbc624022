"""The ways in: a wheel, and the set-up script. Both fetch build tools, so they run only in CI."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.manual import follow
from tests.support import ROOT

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not os.environ.get("CI"), reason="needs a package index; set CI=true"),
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The wheel that pip builds from the git repository, or else from the folder, unpacked."""
    folder = tmp_path_factory.mktemp("wheel")
    source = f"git+{ROOT.as_uri()}" if (ROOT / ".git").exists() else ROOT
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, source], check=True
    )
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "site")
    return folder / "site"


def test_a_wheel_brings_its_own_notebooks_and_default_params(site, tmp_path):
    script = "from audit_lib import workbook as wb; print(wb.__file__, wb.open_run().params.annual_volume)"
    environment = os.environ | {"PYTHONPATH": str(site)}
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True)
    assert said.startswith(str(site)) and said.endswith(" 18000\n")
    assert len(list(site.rglob("0*.ipynb"))) == len(list(ROOT.glob("notebooks/**/0*.ipynb")))


def test_an_install_from_git_gets_through_the_tutorial(site, tmp_path, finished):
    """It copies the notebooks with `init`, and edits one."""
    (work := tmp_path / "my work").mkdir()
    path = os.pathsep.join([str(site), os.environ["PYTHONPATH"]])
    follow(ROOT / "docs/tutorial.md", work, finished, PYTHONPATH=path)
    before, after = (
        json.loads((work / f"outputs/{run}/findings.json").read_text()) for run in ("before", "latest")
    )
    assert (before["verdict"], after["verdict"]) == ("do_not_deploy", "no_gap_found")
    assert "postcode_band" in before["findings"][0]["features"]
    assert "another label" in before["summary"]
    assert "was LogisticRegression" in (work / "outputs/before/report.html").read_text()
    assert "closed" in (work / "change.html").read_text().lower()


def test_set_up_resumes_after_an_interruption_and_does_not_repeat(tmp_path):
    root = tmp_path / "a folder"
    for name in ("scripts", "requirements", "tiny", ".venv/bin"):
        (root / name).mkdir(parents=True)
    shutil.copy(ROOT / "scripts/setup.sh", root / "scripts")
    (root / "requirements/base.txt").touch()
    (root / "tiny/__init__.py").touch()
    (root / "pyproject.toml").write_text(
        '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n[project]\nname '
        '= "tiny"\nversion = "1"\n'
    )
    # What Ctrl-C leaves while the environment is being made: an interpreter, and no pip.
    (root / ".venv/bin/python").symlink_to(sys.executable)
    first, second = (
        subprocess.run(
            ["bash", root / "scripts/setup.sh"], cwd="/", capture_output=True, text=True, check=True
        )
        for _ in range(2)
    )
    assert ("Installing" in first.stderr, second.stderr, first.stdout) == (True, "", "")
    subprocess.run([root / ".venv/bin/python", "-c", "import tiny"], cwd="/", check=True)
