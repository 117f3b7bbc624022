#!/usr/bin/env bash
# Install the servers that the service's tests start, under .ci/tools: SeaweedFS (an S3 store) and a full
# MLflow, whose registry needs a database layer that mlflow-skinny lacks.
# Each stamp is written last, so an interrupted install is taken up again and a finished one is not repeated.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
tools=$root/.ci/tools
mkdir -p "$tools"

installed() { [ "$(cat "$tools/$1/installed" 2>/dev/null)" = "$2" ]; }

seaweedfs=seaweedfs=4.18
if ! installed seaweedfs "$root $seaweedfs"; then
  if ! command -v micromamba >/dev/null; then
    echo "micromamba is needed to install SeaweedFS. Install it, or put SeaweedFS's weed on PATH." >&2
    exit 2
  fi
  rm -rf "$tools/seaweedfs"
  micromamba create --yes --quiet --prefix "$tools/seaweedfs" --channel conda-forge "$seaweedfs" >&2
  echo "$root $seaweedfs" >"$tools/seaweedfs/installed"
fi

lock=$root/requirements/mlflow-server.txt
wanted="$root $(cksum <"$lock")"
if ! installed mlflow "$wanted"; then
  python=$tools/mlflow/bin/python
  "$root/.venv/bin/python" -m venv --clear "$tools/mlflow"
  "$root/.venv/bin/python" -m uv pip install --quiet --python "$python" -r "$lock" >&2 ||
    "$python" -m pip install --quiet --disable-pip-version-check -r "$lock" >&2
  echo "$wanted" >"$tools/mlflow/installed"
fi
