"""The only internals that the tests touch. Each does what would take too long from outside."""

from unittest.mock import patch

from audit_lib.params.files import load_params, validated
from audit_lib.params.schema import Params
from audit_lib.run.drafts import Frontend
from audit_lib.run.notebooks import preflight
from audit_lib.spans.suite import golden_documents  # noqa: F401 (no public call gives the gold spans)
from audit_lib.store.folder import create_run


def new_run(outputs, params_file=None, *, checked=False, **keys):
    """The empty run that the runner hands to its first kernel, since a test has no time for five kernels.

    With `checked`, the params and the data first pass the runner's own checks.
    """
    params = load_params(params_file, overrides=keys) if params_file else validated(Params, keys)
    if checked:
        preflight(params)
    return create_run(params, outputs)


def kernels_replaced_by(execute):
    """The runner calls `execute(run, notebooks)`, since starting kernels is half of a run's time."""
    return patch("audit_lib.run.runner.execute_series", lambda run, series, say: execute(run, series))


def in_editor(notebook, from_papermill=None):
    """`wb.open_run` is called from this notebook, since JupyterLab takes seconds to open one."""
    frontend = Frontend(notebook, from_papermill is None, from_papermill or {})
    return patch("audit_lib.run.session.current_frontend", lambda: frontend)


def lower_limits(monkeypatch, **limits):
    """Sizes that no parameter sets, since reaching them takes half a million rows or thousands of calls."""
    constants = {
        "rows_before_binning": ["data.numbers.EXACT_ROWS"],
        "rows_for_kernel_shap": ["explain.shares._KERNEL_ROWS"],
        "refits": ["explain.proxies._LINEAR_REFITS", "explain.proxies._OTHER_REFITS"],
    }
    for name, value in limits.items():
        for constant in constants[name]:
            monkeypatch.setattr(f"audit_lib.{constant}", value)
