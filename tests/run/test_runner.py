"""Each way that a run can fail, on a tiny notebook and a real kernel."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import nbformat
import pytest

from tests.support import COMMAND, ROOT, Stored, bias_audit, main, manifest_of, new_run

CONCLUDE = """
import json, pathlib
result = {"verdict": "cannot_say", "summary": "", "findings": [], "verdicts": {}, "affected": ""}
pathlib.Path(run_folder, "findings.json").write_text(json.dumps(result));
"""


def tiny(folder, source, name="tiny", extra=""):
    cells = [nbformat.v4.new_code_cell("run_folder = ''", metadata={"tags": ["parameters"]})]
    cells += [nbformat.v4.new_code_cell(source, id="the-cell"), nbformat.v4.new_code_cell(CONCLUDE)]
    (folder / name).mkdir()
    nbformat.write(nbformat.v4.new_notebook(cells=cells), folder / name / "01_only.ipynb")
    (folder / f"{name}.yaml").write_text(f"data: synthetic\nnotebooks: {name}\n{extra}")
    return folder / f"{name}.yaml"


def assert_failed_cleanly(outputs, message):
    (folder,) = outputs.iterdir()
    manifest = json.loads((folder / "manifest.json").read_text())
    assert (manifest["status"], manifest["failed_cell"]) == ("failed", "the-cell")
    assert (folder / "notebooks/01_only.ipynb").exists()
    assert not (folder / "report.html").exists()
    assert ("'the-cell'" in message, "Traceback" in message) == (True, False)


@pytest.mark.parametrize(
    ("source", "status", "reason"),
    [
        ("share = 1\nshare / 0", 3, "ZeroDivisionError: division by zero\n  Line 2: share / 0"),
        ("import os; os._exit(1)", 3, "kernel died"),
        ("import sys; sys.exit(0)", 3, "sys.exit"),
        ("import time; time.sleep(120)", 3, "`timeout`"),
        ("from audit_lib import InputError\nraise InputError('Fix the file.')", 2, "Fix the file."),
    ],
)
def test_a_failure_is_named_and_kept(tmp_path, capsys, source, status, reason):
    params = tiny(tmp_path, source, extra="timeout: 2" * ("sleep" in source))
    assert main(["run", str(params), "--outputs", str(tmp_path / "out")]) == status
    message = capsys.readouterr().err
    assert reason in message
    assert_failed_cleanly(tmp_path / "out", message)


def under_way(tmp_path):
    """A runner whose kernel is in its long cell, and a link that holds the kernel's process id."""
    mark = tmp_path / "kernel"
    params = tiny(tmp_path, f"import os, time\nos.symlink(str(os.getpid()), {str(mark)!r})\ntime.sleep(120)")
    process = subprocess.Popen(
        [*COMMAND, "run", params, "--outputs", tmp_path / "out"], stderr=subprocess.PIPE, text=True
    )
    while not mark.is_symlink() and process.poll() is None:
        time.sleep(0.1)
    return process, mark


def test_a_killed_runner_leaves_a_failed_run(tmp_path, capsys):
    process, _ = under_way(tmp_path)
    (folder,) = (tmp_path / "out").iterdir()
    assert manifest_of(Stored(folder))["status"] == "running"
    # What a power cut would leave: no process that holds the lock, and none to rename the spare.
    cut_off = shutil.copytree(folder, tmp_path / "cut off")
    process.kill()
    process.communicate(timeout=90)
    assert json.loads((folder / "manifest.json").read_text())["status"] == "failed"
    capsys.readouterr()
    assert main(["verify", str(cut_off)]) == 1 and "failed" in "".join(capsys.readouterr())


def test_a_full_disk_gives_one_message_and_a_failed_run(tmp_path):
    # From that cell on, the runner cannot write a byte to any file.
    fill = "import os, resource\nresource.prlimit(os.getppid(), resource.RLIMIT_FSIZE, (0, 0))"
    if sys.platform != "linux":
        pytest.skip("only Linux can limit another process")
    result = bias_audit("run", tiny(tmp_path, fill), "--outputs", tmp_path / "out")
    assert (result.returncode, "Traceback" in result.stderr) == (3, False), result.stderr
    assert result.stderr.splitlines()[-1].startswith("bias-audit: The disk is full")
    (folder,) = (tmp_path / "out").iterdir()
    assert json.loads((folder / "manifest.json").read_text())["status"] == "failed"


def test_ctrl_c(tmp_path):
    process, mark = under_way(tmp_path)
    process.send_signal(signal.SIGINT)
    message = process.communicate(timeout=90)[1]
    assert (process.returncode, "interrupted" in message) == (3, True)
    assert_failed_cleanly(tmp_path / "out", message)
    assert not os.path.exists(f"/proc/{os.readlink(mark)}/cwd")


@pytest.mark.slow
def test_a_sweep_carries_on_and_latest_stays_on_the_finished_run(tmp_path):
    # A user's own `python3` kernelspec must not be used.
    spec = tmp_path / "jupyter/kernels/python3"
    spec.mkdir(parents=True)
    (spec / "kernel.json").write_text(
        json.dumps({"argv": ["false"], "display_name": "x", "language": "python"})
    )
    files = [
        tmp_path / "absent.yaml",
        tiny(tmp_path, "import sys; print('my edit in', sys.executable)", "good"),
        tiny(tmp_path, "1 / 0", "bad"),
    ]
    result = bias_audit(
        "run",
        *files,
        "--outputs",
        tmp_path / "out",
        env=os.environ | {"JUPYTER_PATH": str(tmp_path / "jupyter")},
    )
    assert result.returncode == 3
    assert [line.split()[:2] for line in result.stdout.splitlines()[2:]] == [
        ["absent.yaml", "failed"],
        ["good.yaml", "cannot_say"],
        ["bad.yaml", "failed"],
    ]
    assert f"my edit in {sys.executable}" in (tmp_path / "out/latest/report.html").read_text()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("min_cuont=5", "Did you mean 'min_count'"),
        ("label=repayed", "Did you mean 'repaid'"),
        ("publication.audit_date=04.03.2026", "YYYY-MM-DD"),
        ("data=absent.csv", "absent.csv"),
        ("decision=null", "where the decisions come from"),
    ],
)
def test_bad_params_are_refused_before_any_folder_is_made(tmp_path, capsys, setting, message):
    assert (
        main(
            [
                "run",
                str(ROOT / "params/worked_example.yaml"),
                "--set",
                setting,
                "--outputs",
                str(tmp_path / "out"),
            ]
        )
        == 2
    )
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_runs_in_the_same_second_get_their_own_folders(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        folders = set(pool.map(lambda _: new_run(tmp_path, name="../same name").folder, range(8)))
    assert (len(folders), {folder.parent for folder in folders}) == (8, {tmp_path})
