import subprocess
import sys
import tempfile
from contextlib import suppress

import nbformat
import psutil

from tests.run.test_runner import CONCLUDE
from tests.support import main


def run_series(folder, *notebooks):
    """The exit status of a run of notebooks that have these cells."""
    for number, sources in enumerate(notebooks, 1):
        cells = list(map(nbformat.v4.new_code_cell, ("run_folder = ''", *sources)))
        cells[0].metadata["tags"] = ["parameters"]
        nbformat.write(nbformat.v4.new_notebook(cells=cells), folder / f"0{number}_step.ipynb")
    return main(
        ["run", "--set=data=synthetic", f"--set=notebooks={folder}", "--outputs", str(folder / "out")]
    )


def test_kernels_stay_apart_and_leave_nothing_behind(tmp_path, monkeypatch, capsys):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    monkeypatch.setenv("TMPDIR", str(temporary))
    first = ["import os\nos.seen = seen = True"]
    second = (
        "import os, sys\nassert not hasattr(os, 'seen') and not {'seen', 'audit_lib', 'gc'} & set(dir())",
        "import tempfile\ntempfile.mkstemp()\nos.kill(os.getpid(), 9)",
    )
    assert run_series(tmp_path, first, second) == 3 and "the kernel died" in capsys.readouterr().err
    assert not list(temporary.iterdir())


def test_a_kernel_and_what_it_started_have_ended_before_the_next_notebook_begins(tmp_path):
    late = f"pathlib.Path({str(tmp_path / 'late')!r})"
    leaving = f"import atexit, pathlib, time\natexit.register(lambda: time.sleep(0.6) or {late}.touch())"
    orphan = "import subprocess; print(subprocess.Popen(['sleep', '30']).pid)"
    starting = (
        "import subprocess, sys\n"
        f"subprocess.run([sys.executable, '-c', {orphan!r}], stdout=open({str(tmp_path / 'pid')!r}, 'w'))"
    )
    second = [f"import pathlib\nassert {late}.exists()", CONCLUDE]
    assert run_series(tmp_path, [leaving, starting], second) == 0
    with suppress(psutil.NoSuchProcess):
        assert psutil.Process(int((tmp_path / "pid").read_text())).status() == psutil.STATUS_ZOMBIE


def test_opening_a_run_imports_no_notebook_library():
    script = "import sys; from audit_lib.workbook import open_run, conclude; print('nbformat' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
