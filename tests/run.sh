#!/usr/bin/env bash
# Set up and run the tests. Arguments go to pytest: `-m ""` adds the slow tests.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
bash "$root/scripts/setup.sh" test
cd "$root"
# The tests start hundreds of processes, and each would compile whatever has no bytecode.
unset PYTHONDONTWRITEBYTECODE
exec .venv/bin/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadgroup --no-loadscope-reorder \
  -m "not slow" "$@"
