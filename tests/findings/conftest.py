import pytest


@pytest.fixture(autouse=True)
def quick_notebooks(small_forest, unrendered):
    """No test here looks at a picture, or depends on the size of the probe's forest."""
