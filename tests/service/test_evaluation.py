"""Awkward tables still give a whole, honest evaluation."""

import shutil

import pandas as pd
import pytest

from tests.service.client import needs_extra
from tests.service.tables import decisions, selecting
from tests.support import ROOT, finish, main

pytestmark = [needs_extra, pytest.mark.xdist_group("service")]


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
def test_the_edges_fail_with_a_reason(service, data, frame, keys, incident):
    result = service.evaluate_rows(data, frame, protected_features=["gender", "age_band"], **keys)
    run = service.run_of(result)
    assert (result["overall_pass"], result["incident"]) == (False, incident)
    assert service.listed()[0]["evaluation_id"] == run.folder.name
    assert result["reason"] in (run.folder / "report.html").read_text()
    assert f"- Records audited: {len(frame)}" in (run.folder / "model_card.md").read_text()


def test_no_file_gives_away_a_hidden_count(service, data):
    cells = {
        ("f", "a"): (4, 3, 2000, 2314),
        ("m", "a"): (900, 900, 900, 900),
        ("x", "a"): (400, 400, 400, 413),
    }
    run = service.run_of(result := service.evaluate_rows(data, decisions(cells), hide_counts_under=11))
    assert result["incident"] is True
    for path in filter(lambda path: path.suffix and path.name != "manifest.json", run.folder.rglob("*")):
        text = pd.read_parquet(path).to_csv() if path.suffix == ".parquet" else path.read_text()
        words = set(text.replace(",", " ").replace(">", " ").replace("<", " ").split())
        assert not words & {"4321", "4314", "4321.0", "4314.0"} and "4,321" not in text, path


@pytest.fixture
def verify(capsys):
    return lambda run, *flags: (main(["verify", str(run.folder), *flags]), "".join(capsys.readouterr()))


def test_an_evaluation_is_reproduced_from_data_that_moved_but_not_from_other_data(service, data, verify):
    path = shutil.copy(data / "unfair.csv", data / "moving.csv")
    run = service.run_of(service.evaluate(path.as_uri()).json())
    assert verify(run, "--rerun")[0] == 0
    moved = path.rename(data / "moved.csv")
    assert verify(run, "--rerun")[0] == 2
    assert verify(run, "--rerun", f"--set=data={moved}")[0] == 0
    selecting(50)[1:].to_csv(path, index=False)
    status, said = verify(run, "--rerun")
    assert status == 1 and "differs: data_sha256" in said and "differs: metrics/rates.csv" in said


def test_a_rerun_catches_a_figure_changed_along_with_its_hash(service, data, verify):
    run = service.run_of(service.evaluate_rows(data, selecting(50)))
    path = run.folder / "metrics/impact.csv"
    pd.read_csv(path, dtype=str).assign(ratio=1).to_csv(path, index=False)
    finish(run)
    assert verify(run)[0] == 0
    status, said = verify(run, "--rerun")
    assert status == 1 and "differs: metrics/impact.csv (in ratio)" in said


def test_an_evaluation_of_the_first_format_is_listed_and_fetched(service):
    shutil.copytree(ROOT / "tests/formats/1/evaluations", service.outputs, dirs_exist_ok=True)
    (listed,) = service.listed(model_id="loans")
    result = service.call("GET", f"evaluations/{listed['evaluation_id']}").json()
    assert (result["overall_pass"], result["model_version"]) == (False, "3")
