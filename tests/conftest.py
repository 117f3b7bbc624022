import fcntl
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parents[1]

# Test workers already fill the cores.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=15, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

STARTUP = ROOT / "tests" / "startup"
runpy.run_path(str(STARTUP / "sitecustomize.py"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(STARTUP)]))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes a whole file, so that its fixtures are made once.

    Files with slow tests go first, so that no worker is left alone with one at the end.
    """
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}.{item.path.stem}"))
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(scope="session", autouse=True)
def own_jupyter_data(tmp_path_factory):
    """`audit` notes its pickles there, which a test must not do in the user's home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_DATA_DIR", str(tmp_path_factory.mktemp("jupyter")))
        yield


@pytest.fixture
def small_forest(monkeypatch):
    """For tests that are not about the probe's own figure. 300 trees are most of a run's time."""
    from tests.support import with_few_trees

    with_few_trees(monkeypatch, 30)


@pytest.fixture
def unrendered(monkeypatch):
    """Pictures are built but not rendered, for tests that look at none."""
    monkeypatch.setattr("matplotlib.backends.backend_svg.FigureCanvasSVG.print_svg", lambda *_, **__: None)


@pytest.fixture
def binned_scores(monkeypatch):
    """Scores are put in bins from 100 rows, as they are in a very large table."""
    from tests.internals import lower_limits

    lower_limits(monkeypatch, rows_before_binning=100)


@pytest.fixture
def no_kernels():
    """For whole runs that are not about kernels, whose imports are half of a run's time."""
    from tests.support import without_kernels

    with without_kernels():
        yield


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """Run `bias-audit run` on real kernels, once a name however many workers ask. Returns the run folder.

    In the environment that `tests/run.sh` sets up, the loans are audited by the README's `./run_all.sh`.
    The two examples that only the manual and their own tests need are run by `quick.py`.
    """
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def run(name, *arguments):
        outputs = base / f"finished {{{name}}}"
        with (base / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (outputs / "latest").exists():
                command = [sys.executable, "-m", "audit_lib", "run", *map(str, arguments)]
                if name == "loans" and Path(sys.prefix).resolve() == ROOT.resolve() / ".venv":
                    command = [ROOT / "run_all.sh"]
                elif name in ("pay", "nyc_ll144"):
                    command = [sys.executable, ROOT / "tests" / "quick.py", *arguments]
                command += ["--outputs", outputs]
                result = subprocess.run(command, capture_output=True, text=True, check=False)
                assert result.returncode == 0, result.stderr
                assert result.stdout.splitlines()[-1] == str((outputs / "latest").resolve())
        return (outputs / "latest").resolve()

    return run


@pytest.fixture(scope="session")
def loans_run(finished):
    return finished("loans", ROOT / "params" / "loans.yaml")
