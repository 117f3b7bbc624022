import sys

import pandas as pd
import pytest

from audit_lib import InputError
from tests.support import model_of

ROWS = pd.DataFrame({"x": [0.25, 0.75, 0.5], "other": 1}, index=[7, 3, 5])


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def returning(tmp_path):
    def returning(expression, **params):
        path = tmp_path / "scorer.py"
        path.write_text(f"import numpy as np, pandas as pd\ndef f(rows):\n    return {expression}\n")
        return model_of(model=f"{path}:f", **{"features": "x"} | params)

    return returning


@pytest.mark.parametrize(
    "expression",
    [
        "rows.x",
        "rows",
        "list(rows.x)",
        "rows.x.sort_values()",
        "rows.x.astype(str)",
        "np.c_[1 - rows.x, rows.x]",
        "pd.DataFrame({'yes': rows.x, 'no': 1 - rows.x})",
        "pd.DataFrame({1: rows.x, 0: 1 - rows.x})",
        "{'id': [9, 8, 7], 'score': rows.x}",
    ],
)
def test_shapes_of_scores(returning, expression):
    assert list(returning(expression).score(ROWS)) == [0.25, 0.75, 0.5]


@pytest.mark.parametrize(
    ("expression", "params"),
    [
        ("rows.x > 0.6", {}),
        ("[0, 1, 0]", {}),
        ("[-1, 1, -1]", {}),
        ("['No', 'YES ', 'no']", {}),
        ("['rejected', 'Hired', 'waiting']", {"decision_positive": "hired"}),
        ("[2, 1, 2]", {"decision_positive": 1}),
        ("[1, 0, 1]", {"decision_positive": 0}),
        ("[1.0, 0.0, 1.0]", {"decision_positive": 0}),
        ("[1, 2, 1]", {"label": "y", "label_positive": 2}),
    ],
)
def test_shapes_of_decisions(returning, expression, params):
    assert list(returning(expression, **params).score(ROWS)) == [0, 1, 0]


@pytest.mark.parametrize(
    ("expression", "params"),
    [
        ("rows.assign(prediction=rows.x)", {}),
        ("rows.assign(prediction=rows.x)", {"actual": "cost"}),
        ("pd.DataFrame({1: rows.x, 2: 1 - rows.x})", {"decision_positive": 1}),
        ("pd.DataFrame({'score': 0.9, 'quote': rows.x})", {"amount": "quote"}),
        ("pd.DataFrame({'score': 0.9, 'amount': rows.x})", {"amount": "quote"}),
        ("pd.DataFrame({'score': 0.9, 'prediction': rows.x})", {"amount": "quote"}),
        ("[{'cost': one, 'score': 0.9} for one in rows.x]", {"actual": "cost"}),
    ],
)
def test_the_answer_is_told_from_the_columns_beside_it(returning, expression, params):
    model = returning(expression, features="x,score,amount" if "assign" in expression else "x", **params)
    assert list(model.score(ROWS.assign(score=700, amount=5000))) == [0.25, 0.75, 0.5]


@pytest.mark.parametrize("kind", [{"tiers": "1,2,3"}, {"multiclass": True}])
@pytest.mark.parametrize(
    "expression",
    [
        "pd.DataFrame({'grade': [2, 1, 3], 'confidence': 0.9})",
        "[{'tier': one} for one in (2, 1, 3)]",
        "pd.DataFrame({1: [0.1, 0.8, 0.1], 2: [0.8, 0.1, 0.1], 3: [0.1, 0.1, 0.8]})",
    ],
)
def test_shapes_of_tiers_and_classes(returning, expression, kind):
    model = returning(expression, decision="grade", **kind)
    assert [model.classes[int(at)] for at in model.score(ROWS)] == ["2", "1", "3"]


def test_a_later_batch_may_hold_no_positive(returning):
    model = returning("rows.x.map({0.25: 'low', 0.5: 'medium', 0.75: 'high'})", decision_positive="high")
    assert (list(model.score(ROWS)), list(model.score(ROWS.loc[[7, 5]]))) == ([0, 1, 0], [0, 0])


@pytest.mark.parametrize(
    ("expression", "params", "said"),
    [
        ("[0.5, 0.5]", {}, "2 values for 3 rows"),
        ("None", {}, "one NoneType for 3 rows"),
        ("[0.5, np.nan, np.inf]", {}, "for 2 of 3 rows"),
        ("['yes', None, 'no']", {}, "for 1 of 3 rows"),
        ("rows.y", {}, "raised AttributeError"),
        ("__import__('absent_library')", {}, "absent_library.*Install what it needs"),
        ("np.ones((3, 3))", {}, r"shape \(3, 3\)"),
        ("np.ones((3, 2))", {}, "do not add to 1"),
        ("np.c_[1 - rows.x, rows.x]", {"decision_positive": 0}, "Name the columns"),
        ("np.c_[1 - rows.x, rows.x]", {"label": "y", "label_positive": "bad"}, "Name the columns"),
        ("[1, 2, 2]", {}, "not probabilities"),
        ("rows.assign(premium=1)", {"amount": "quote", "features": "x,amount"}, "also an input"),
        ("['high', 'low', 'high']", {"amount": "quote"}, "one number a row"),
        ("[1, 2, 4]", {"decision": "d", "tiers": "1,2,3"}, "'4', which `tiers` does not list"),
        ("np.c_[1 - rows.x, rows.x]", {"decision": "d", "tiers": "1,2,3"}, r"shape \(3, 2\)"),
        ("{'topic': [1, 3, 2], 'sure': 0.9}", {"decision": "d", "multiclass": True}, "not the probabilities"),
        ("['hired', 'rejected', 'hired']", {}, "'hired', 'rejected'"),
        ("['hired', 'rejected', 'hired']", {"decision_positive": "hierd"}, "'hired', 'rejected'"),
    ],
)
def test_bad_answers(returning, expression, params, said):
    with pytest.raises(InputError, match=f"model: scorer:f .*{said}"):
        returning(expression, **params).score(ROWS.assign(amount=5000))


def test_the_version_follows_the_source(returning):
    assert returning("rows.x").version == returning("rows.x").version != returning("1 - rows.x").version


def test_modules_of_one_name_beside_two_params_files(tmp_path):
    for folder, value in (("a", 0.125), ("b", 0.875)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / f"weights_{folder}.py").write_text(f"VALUE = {value}")
        source = f"from weights_{folder} import VALUE\ndef f(rows): return [VALUE] * len(rows)"
        (tmp_path / folder / "model.py").write_text(source)
        (tmp_path / folder / "p.yaml").write_text("model: model:f\nfeatures: x")
        assert list(model_of(tmp_path / folder / "p.yaml").score(ROWS)) == [value] * 3


def test_a_module_in_a_package(tmp_path):
    (tmp_path / "lending").mkdir()
    (tmp_path / "lending/__init__.py").write_text("CAP = 0.5")
    (tmp_path / "lending/rule.py").write_text("from . import CAP\ndef f(rows): return rows.x.clip(0, CAP)")
    (tmp_path / "p.yaml").write_text("model: lending.rule:f\nfeatures: x")
    assert list(model_of(tmp_path / "p.yaml").score(ROWS)) == [0.25, 0.5, 0.5]


def test_an_installed_module():
    assert list(model_of(model="numpy:square", features="x").score(ROWS)) == [0.0625, 0.5625, 0.25]


@pytest.mark.parametrize(
    ("params", "said"),
    [
        ({"model": "no_such_module:f"}, "cannot import no_such_module"),
        ({"model": "numpy:sqaure"}, "Did you mean 'square'"),
        ({"model": "numpy:pi"}, "is a float"),
        ({"model": "numpy:square"}, "features: "),
    ],
)
def test_functions_that_cannot_be_loaded(params, said):
    with pytest.raises(InputError, match=said):
        model_of(**params)
