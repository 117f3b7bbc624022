import subprocess
import sys
import tempfile
from contextlib import suppress

import nbformat
import psutil
import pytest

from audit_lib.run.kernel import CellFailed, execute


def notebook(path, *cells):
    nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells))), path)
    return path


def test_kernels_stay_apart_and_leave_nothing_behind(tmp_path, monkeypatch):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    monkeypatch.setenv("TMPDIR", str(temporary))
    first = notebook(tmp_path / "1.ipynb", "import os\nos.seen = seen = True")
    second = notebook(
        tmp_path / "05_write_findings.ipynb",
        "import os, sys\nassert not hasattr(os, 'seen') and not {'seen', 'audit_lib', 'gc'} & set(dir())",
        "import tempfile\ntempfile.mkstemp()\nos.kill(os.getpid(), 9)",
    )
    execute(first, tmp_path / "done.ipynb", {}, timeout=60, say=print)
    with pytest.raises(CellFailed, match="the kernel died"):
        execute(second, tmp_path / "done.ipynb", {}, timeout=60, say=print)
    assert not list(temporary.iterdir())


def test_a_kernel_and_what_it_started_have_ended_before_the_next_notebook_begins(tmp_path):
    late = f"pathlib.Path({str(tmp_path / 'late')!r})"
    leaving = f"import atexit, pathlib, time\natexit.register(lambda: time.sleep(0.6) or {late}.touch())"
    orphan = "import subprocess; print(subprocess.Popen(['sleep', '30']).pid)"
    starting = (
        "import subprocess, sys\n"
        f"subprocess.run([sys.executable, '-c', {orphan!r}], stdout=open({str(tmp_path / 'pid')!r}, 'w'))"
    )
    series = [
        notebook(tmp_path / "1.ipynb", leaving, starting),
        notebook(tmp_path / "2.ipynb", f"import pathlib\nprint({late}.exists())"),
    ]
    for path in series:
        execute(path, tmp_path / "done.ipynb", {}, timeout=60, say=print)
    assert nbformat.read(tmp_path / "done.ipynb", as_version=4).cells[-1].outputs[0].text == "True\n"
    with suppress(psutil.NoSuchProcess):
        assert psutil.Process(int((tmp_path / "pid").read_text())).status() == psutil.STATUS_ZOMBIE


def test_opening_a_run_imports_no_notebook_library():
    script = "import sys; from audit_lib.workbook import open_run, conclude; print('nbformat' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
