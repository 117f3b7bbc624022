import pytest

from audit_lib import workbook as wb


@pytest.fixture(autouse=True)
def quick_notebooks(small_forest, unrendered):
    """No test here looks at a picture, or depends on the size of the probe's forest."""


@pytest.fixture
def no_repairs(monkeypatch):
    """For whole runs of the notebooks that are about the diagnosis alone."""
    monkeypatch.setattr(wb, "repair_focus", lambda *_, **__: None)
