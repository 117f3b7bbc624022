"""Every Python process of the tests starts as the command does, which saves each a second or two."""

import atexit
import gc
import sys

# By default the collector searches every imported library several times a second, and again at exit.
gc.set_threshold(100_000)
atexit.register(gc.freeze)
# jsonschema works without it, and it takes over a second to import.
sys.modules["rfc3987_syntax"] = None
