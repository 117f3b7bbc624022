"""Every Python process of the tests starts as the command does, which saves each a second or two."""

import runpy
import sys
from pathlib import Path

# By its path, because an import this early could find another copy of the package than the one under test.
runpy.run_path(str(Path(__file__).parents[2] / "audit_lib/run/startup.py"))["collect_rarely"]()
# jsonschema works without it, and it takes over a second to import.
sys.modules["rfc3987_syntax"] = None
