"""What the command, each kernel and the tests do before they import anything large."""

import atexit
import gc


def collect_rarely() -> None:
    """Modules live as long as the process, so the collector need not search them, now or at exit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
