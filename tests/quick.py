"""`bias-audit run` for tests that are about neither the kernels nor the probe's figure.

The notebooks' cells run in this process, and the probe is a smaller forest. With `-c`, it runs a
Python program in the same way.
"""

import sys
from pathlib import Path

import pytest

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[1])
    from tests.support import main, with_few_trees, without_kernels

    with_few_trees(pytest.MonkeyPatch(), 30)
    with without_kernels():
        if sys.argv[1] == "-c":
            exec(sys.argv[2], {"__name__": "__main__"})
        else:
            sys.exit(main(["run", *sys.argv[1:]]))
