#!/usr/bin/env bash
# Users install the workbook beside their model, on what is there. Read each format and run a whole audit
# with every dependency at the lowest version that pyproject.toml allows.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
place=$(mktemp -d)
trap 'rm -rf "$place"' EXIT
uv=${UV:-.venv/bin/uv} python=$place/bin/python
unset PYTHONDONTWRITEBYTECODE
export OMP_NUM_THREADS=1 PYTHONPATH=$PWD/tests/startup

"$uv" venv --quiet --allow-existing --python "${uv%uv}python" "$place"
"$uv" pip install --quiet --python "$python" --no-deps -r requirements/lowest.txt

"$python" -m pytest -q -p no:cacheprovider --disable-warnings tests/data/test_{formats,labelled,delimited}.py \
  tests/model/test_real_models.py tests/measure/test_segments.py::test_dates_are_read_as_people_write_them \
  tests/measure/test_kinds.py::test_{scores_are_ranked_within_their_list,weights_agree_with_statsmodels} \
  -k 'not (real_models or misread or expect_codes) or stored or text_file or (lightgbm and categories)'
"$python" -m audit_lib run params/loans.yaml --outputs "$place/outputs"
