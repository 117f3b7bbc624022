#!/usr/bin/env bash
# Test the de-identification audit on real Hugging Face, spaCy, Presidio and OpenMed code. Arguments go to pytest.
# They go in an environment that also sees .venv's packages, so every other test runs without them.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
place=$PWD/.ci/tools/taggers
python=$place/bin/python
torch=torch==2.13.0
pipeline=spacy-model-en_core_web_sm=3.8.0
wanted="$place $torch $pipeline $(cksum <requirements/taggers.txt)"
packages() { "$1" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }

if [ "$(cat "$place/installed" 2>/dev/null)" != "$wanted" ]; then
  .venv/bin/python -m venv --clear --without-pip "$place"
  printf '%s\n' "$(packages .venv/bin/python)" "$place/pipeline" >"$(packages "$python")/beneath.pth"
  # Only what .venv lacks. uv is several times faster, but only pip finds a site's CPU build of torch.
  grep -vxFf requirements/ci.txt requirements/taggers.txt >"$place/lacking.txt"
  .venv/bin/python -m uv pip install --quiet --python "$python" --no-deps -r "$place/lacking.txt" || true
  "$python" -m pip install --quiet --disable-pip-version-check --no-compile -r "$place/lacking.txt" "$torch"
  micromamba create --yes --quiet --no-deps --prefix "$place/pipeline" --channel conda-forge "$pipeline"
  echo "$wanted" >"$place/installed"
fi
# A library that did not install must fail here, since its tests would only skip.
"$python" -c 'import importlib.metadata as m, sys; list(map(m.version, sys.argv[1:]))' \
  en_core_web_sm openmed presidio-analyzer spacy torch transformers
exec "$python" -m pytest -q -p no:cacheprovider tests/spans/real "$@"
