import pytest

from audit_lib.findings.names import Names
from tests.support import Params


def names(**keys):
    return Names(
        Params.model_validate({"groups": "sex,age_band,region", "nouns": {"people": "applicants"}, **keys})
    )


@pytest.mark.parametrize(
    ("column", "said"),
    [
        ("debt_ratio", "debt ratio"),
        ("hours-per-week", "hours per week"),
        ("debtRatio", "debt ratio"),
        ("FICO", "FICO"),
    ],
)
def test_a_column_reads_as_words(column, said):
    assert Names().column(column) == said


@pytest.mark.parametrize(
    ("attribute", "group", "said"),
    [
        ("sex", "F", "women"),
        ("sex", "X", "the “X” group"),
        ("age_band", "18-29", "the “18-29” group"),
        ("sex+age_band", "F+60+", "the “women, 60+” group"),
        ("age_band+region", "60++F", "the “60+, F” group"),
        ("region", "Leeds, West", "the “Leeds, West” group"),
    ],
)
def test_a_group_in_a_sentence(attribute, group, said):
    assert names(names={"sex": {"F": "women"}}).who(attribute, group) == said


def test_no_meaning_is_guessed_for_a_code():
    assert names().who("sex", "M") == "the “M” group"


def test_two_groups_with_the_same_words_stay_apart():
    given = names(names={"region": {"1": "north", "2": "north"}})
    assert [given.label("region", code) for code in "12"] == ["north (1)", "north (2)"]


def test_only_whole_column_names_are_reworded():
    said = names(names={"age": "years"}).reworded("Drop age, wage and age_at_hire", ["age", "age_at_hire"])
    assert said == "Drop years, wage and age at hire"
