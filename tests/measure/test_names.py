"""Columns and groups in the reader's words."""

import pandas as pd
import pytest

from audit_lib import check
from audit_lib import workbook as wb
from tests.findings.reports import concluded
from tests.support import params_of, selection_rows

KEYS = {"decision": "p", "count": "n"}


def labels(table, names=None, **keys):
    """Each group that is compared, with its attribute, as a table of the report names them."""
    worded = wb.in_words(check(table, **KEYS | keys).comparisons, params_of(**KEYS | keys, names=names or {}))
    return {tuple(cell.split("\n")) for cell in worded["Group"]}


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
    table = selection_rows(a=(600, 1000), b=(400, 900)).rename(columns={"g": column})
    assert labels(table, groups=[column]) == {("b", said)}


@pytest.mark.parametrize(
    ("sex", "said"), [("F", "for women"), ("M", "for the “M” group"), ("18-29", "for the “18-29” group")]
)
def test_a_group_has_the_words_given_and_no_meaning_is_guessed_for_a_code(sex, said):
    table = selection_rows(**{"X": (600, 1000), sex: (300, 900)})
    assert concluded(table, names={"g": {"F": "women"}}).findings[0].title.endswith(said)


@pytest.mark.parametrize(("groups", "said"), [("g,age", "“women, 60+”"), ("age,g", "“60+, women”")])
def test_an_intersection_is_named_by_its_parts_though_one_ends_in_a_plus(groups, said):
    table = pd.concat(
        selection_rows(M=(1800, 3000), F=(selected, 2000)).assign(age=age)
        for age, selected in (("60+", 500), ("young", 1200))
    )
    assert said in concluded(table, groups=groups, names={"g": {"F": "women"}}).findings[0].title


def test_two_groups_with_the_same_words_stay_apart():
    table = selection_rows(**{"0": (600, 1000), "1": (400, 900), "2": (400, 900)})
    found = labels(table, groups="g", names={"g": {"1": "north", "2": "north"}})
    assert {group for group, _ in found} == {"north (1)", "north (2)"}


def test_only_whole_column_names_are_reworded():
    strata = ["age", "wage", "age_at_hire"]
    table = selection_rows(a=(600, 1000), b=(400, 900)).assign(**dict.fromkeys(strata, "x"))
    keys = KEYS | {"groups": "g", "strata": strata}
    further = check(table, **keys).further_comparisons
    worded = wb.in_words(further, params_of(**keys, names={"age": "years"}))
    assert "years, wage and age at hire" in " ".join(worded.to_numpy().ravel())
