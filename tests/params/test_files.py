import pytest
from hypothesis import given
from hypothesis import strategies as st

from audit_lib import InputError
from audit_lib import workbook as wb
from tests.support import cut_short, main, params_of

TEXT = (
    "title: Zürich\ngroups: [country, zip]\nreference:\n  country: NO\n  zip: 02134\nmissing: [NULL, 010]\n"
)


@pytest.fixture(autouse=True)
def own_outputs(tmp_path, monkeypatch):
    monkeypatch.setenv("BIAS_AUDIT_OUTPUTS", str(tmp_path / "outputs"))


@pytest.fixture
def loaded(tmp_path):
    def loaded(content, **settings):
        (tmp_path / "p.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return wb.open_run(params_file=str(tmp_path / "p.yaml"), settings=settings).params

    return loaded


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("cp1252"),
        TEXT.replace(" ", "\u00a0"),
        f"```yaml\n{TEXT}```\n",
    ],
    ids=range(7),
)
def test_values_stay_as_written_in_every_form(loaded, content):
    params = loaded(content)
    assert (params.title, params.reference) == ("Zürich", {"country": "NO", "zip": "02134"})
    assert params.missing == ["NULL", "010"]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("gruops: [sex]", "Did you mean 'groups'"),
        ("label: a\nlabel: b", "line 2: 'label' is given twice"),
        ("bands:\n\tage: [25]", "line 2.*Indent with spaces"),
        ("label: y\nlabel_positive: >50K", "line 2.*quote a value"),
        ("min_count: many", "'min_count' is 'many'"),
        ("", "key: value"),
    ],
)
def test_mistakes_are_named(loaded, content, said):
    with pytest.raises(InputError, match=said):
        loaded(content)


def test_paths_follow_the_file_and_settings_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    (tmp_path / "a.csv").write_text("id,sex\n1,f\n2,m\n")
    (tmp_path / "elsewhere/b.csv").write_text("id,hired\n1,1\n2,0\n")
    (tmp_path / "p.yaml").write_text("data: a.csv\nid: id\ngroups: sex\ndecision: hired")
    words = ["run", str(tmp_path / "p.yaml"), "--set=log=b.csv", "--set=endpoint.retries=0"]
    params = cut_short(lambda: main(words)).params
    assert (params.data, params.log) == (str(tmp_path / "a.csv"), str(tmp_path / "elsewhere/b.csv"))
    assert params.endpoint.retries == 0


@given(st.lists(st.text("aé01 :#,'\"-~\n\u00a0") | st.sampled_from(["no", "null", "1e3"]), max_size=4))
def test_a_runs_params_load_back(values):
    assert params_of(missing=values).missing == values


def test_without_a_file_settings_change_the_loans_unless_they_name_their_own_data():
    assert wb.open_run(settings={"min_count": 50}).params.scenarios
    own = wb.open_run(settings={"data": "mine.csv"}).params
    assert (own.groups, own.label, own.scenarios) == ([], None, {})
