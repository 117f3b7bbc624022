import pytest


@pytest.fixture(autouse=True)
def no_pictures(unrendered):
    """No test here looks at a picture that was drawn in its own process."""
