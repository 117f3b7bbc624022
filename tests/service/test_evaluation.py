"""Awkward tables still give a whole, honest evaluation."""

import pandas as pd
import pytest

from audit_lib.service.evaluation import evaluate, evaluations, result_of
from audit_lib.service.request import Allowed, requested_params
from tests.service.client import request_for
from tests.service.tables import decisions, selecting


def evaluated(folder, frame, **keys):
    frame.to_csv(folder / "rows.csv", index=False)
    params = requested_params(request_for((folder / "rows.csv").as_uri(), **keys))
    return evaluate(params, Allowed.of([str(folder)]), folder / "runs", {})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("frame", "keys", "incident"),
    [
        pytest.param(decisions({("f", "a"): (1, 0, 0, 0)}), {}, False, id="one row"),
        pytest.param(decisions({("", ""): (9, 9, 9, 9)}), {}, False, id="no groups"),
        pytest.param(selecting(0, men=0), {}, False, id="nobody selected"),
        pytest.param(selecting(0), {"label_column": None}, True, id="no woman selected"),
        pytest.param(selecting(10, men=0), {"adverse": True}, False, id="only women harmed"),
        pytest.param(selecting(200, men=200), {"adverse": True}, False, id="everyone harmed"),
    ],
)
def test_the_edges_fail_with_a_reason(tmp_path, frame, keys, incident):
    run = evaluated(tmp_path, frame, protected_features=["gender", "age_band"], **keys)
    result = result_of(run)
    assert (result["overall_pass"], result["incident"]) == (False, incident)
    assert evaluations(tmp_path / "runs") == [run]
    assert result["reason"] in (run.folder / "report.html").read_text()
    assert f"- Records audited: {len(frame)}" in (run.folder / "model_card.md").read_text()


def test_no_file_gives_away_a_hidden_count(tmp_path):
    cells = {
        ("f", "a"): (4, 3, 2000, 2314),
        ("m", "a"): (900, 900, 900, 900),
        ("x", "a"): (400, 400, 400, 413),
    }
    run = evaluated(tmp_path, decisions(cells), hide_counts_under=11)
    assert result_of(run)["incident"] is True
    for path in filter(lambda path: path.suffix and path.name != "manifest.json", run.folder.rglob("*")):
        text = pd.read_parquet(path).to_csv() if path.suffix == ".parquet" else path.read_text()
        words = set(text.replace(",", " ").replace(">", " ").replace("<", " ").split())
        assert not words & {"4321", "4314", "4321.0", "4314.0"} and "4,321" not in text, path
