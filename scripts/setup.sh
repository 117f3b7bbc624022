#!/usr/bin/env bash
# Make .venv hold the pinned packages of requirements/NAME.txt (default: base), and this project.
# A stamp is written last, so an interrupted install is taken up again and a finished one is not repeated.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
name=${1:-base}
venv=$root/.venv
python=$venv/bin/python
stamp=$venv/installed-$name
wanted() { echo "$root $(cat "$root/requirements/$1.txt" "$root/pyproject.toml" | cksum)"; }

ready() { [ -x "$python" ] && [ "$(cat "$stamp" 2>/dev/null)" = "$(wanted "$name")" ]; }
ready && exit 0

if [ -z "${BIAS_AUDIT_SETUP_LOCKED:-}" ]; then
  for candidate in "${PYTHON:-python3}" python python3.14 python3.13 python3.12 python3.11; do
    if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      # Two first runs at once must not install over each other. The kernel frees the lock on any exit.
      BIAS_AUDIT_SETUP_LOCKED=$candidate exec "$candidate" -c '
import fcntl, os, sys
script = os.open(sys.argv[1], os.O_RDONLY)
fcntl.flock(script, fcntl.LOCK_EX)
os.set_inheritable(script, True)
os.execvp("bash", ["bash", *sys.argv[1:]])' "$root/scripts/setup.sh" "$name"
    fi
  done
  echo "Python 3.11 or later is needed. Install it, or name it: PYTHON=/path/to/python3 ./run_all.sh" >&2
  exit 2
fi

echo "Installing the pinned packages into $venv (once)" >&2
if [ ! -x "$python" ] || [ "$(cat "$venv/made-in" 2>/dev/null)" != "$root" ]; then
  "$BIAS_AUDIT_SETUP_LOCKED" -m venv --clear "$venv" >&2
  echo "$root" >"$venv/made-in"
fi

cd "$root"
# uv is several times faster; pip is the fallback because it alone reads a site's pip.conf.
if ! { "$python" -m pip install --quiet --disable-pip-version-check uv &&
  "$python" -m uv pip install --quiet --python "$python" --compile-bytecode -r "requirements/$name.txt" -e .; } >&2; then
  "$python" -m pip install --quiet --disable-pip-version-check -r "requirements/$name.txt" -e . >&2
fi
"$python" -m compileall -q audit_lib >/dev/null || true
# Each lock holds the ones before it.
for held in base test ci; do
  wanted "$held" >"$venv/installed-$held"
  [ "$held" != "$name" ] || break
done
