"""How a comparison reads, in the terminal and in `wb.in_words`."""

import re

import pytest

import audit_lib
from audit_lib import workbook as wb
from tests.support import one, params_of, printed_by_check, selection_rows

KEYS = {"groups": "g", "decision": "p", "count": "n"}


def said(kind, groups, **keys):
    """The words for group `b`."""
    rows = audit_lib.check(selection_rows(**groups), **KEYS | keys).comparisons
    return one(wb.in_words(rows[(rows["kind"] == kind) & (rows["group"] == "b")], params_of(**KEYS | keys)))


def printed(groups, **keys):
    return printed_by_check(selection_rows(**groups), **KEYS | keys)


def test_a_gap_is_signed_until_the_worse_off_is_put_first():
    # Newcombe (1998), example (a): 56/70 minus 48/80 is 0.2, from 0.0524 to 0.3339.
    groups = {"a": (48, 80), "b": (56, 70)}
    assert re.search(r"80\.0%.*60\.0%.*\+20\.0.*\+5\.2 to \+33\.4", printed(groups))
    turned = said("gap", groups)
    assert (turned.Group, turned.Against, turned.Size) == ("a\ng", "b", "20.0\n5.2 to 33.4")


def test_under_adverse_an_impact_ratio_counts_those_left_alone():
    groups = {"a": (200, 1000), "b": (800, 1000)}
    words = said("impact", groups, adverse=True)
    assert words.Size.startswith("0.250") and "critical limit" in words.Result
    assert re.search(r"20\.0%\D*80\.0%\D*0\.250", printed(groups, adverse=True))


def test_a_ratio_over_nobody_has_only_a_lower_end():
    assert re.fullmatch(
        r"undefined\n[\d.]+ or more", said("harm", {"a": (0, 1000), "b": (200, 1000)}, adverse=True).Size
    )


def test_a_ratio_of_nothing_to_nothing_says_so():
    assert said("impact", {"a": (0, 1000), "b": (0, 500)}).Size == "undefined: both rates are 0"


def test_a_small_group_gives_counts_and_a_hidden_one_nothing():
    groups = {"a": (500, 1000), "b": (1, 5), "c": (50, 100)}
    assert said("gap", groups).Size == "insufficient data"
    assert "1 of 5" in printed(groups) and "20.0%" not in printed(groups)
    assert said("gap", groups, hide_counts_under=11).Size == "hidden"
    assert "1 of 5" not in printed(groups, hide_counts_under=11)


@pytest.mark.parametrize(("selected", "text"), [(3500, "−10.0 "), (3499, "−10.020 "), (4501, "+10.020 ")])
def test_a_gap_that_exceeds_its_limit_never_reads_as_the_limit(selected, text):
    assert text in printed({"a": (8000, 10_000), "b": (selected, 5000)})
