import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from audit_lib.findings.names import Names
from audit_lib.findings.record import Conclusion, Finding
from audit_lib.report.model_card import card_section, escaped
from tests.support import Params

ABOUT = {"run": "2026-01-02T030405Z_hiring", "started": "2026-01-02T03:04:05+00:00", "model_version": "7"}
CONCLUSION = Conclusion("cannot_say", "A summary.", [])
PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"\\`*_[]()<>|~$#&!-+=.:;@/ \n1aé", "<b>", "&amp;", "-->", "---"]


def texts(markdown):
    """The text of each paragraph or cell, having checked that none holds markup."""
    inline = [token.children for token in PARSER.parse(markdown) if token.type == "inline"]
    assert {child.type for children in inline for child in children} <= {"text"}
    return ["".join(child.content for child in children) for children in inline]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join).filter(str.strip))
@example("1. one")
@example("$5_$10 **x** _other")
@example("![a](b)")
def test_text_renders_as_itself(text):
    line = " ".join(text.split())
    assert [token.tag for token in PARSER.parse(escaped(text))] == ["p", "", "p"]
    assert texts(escaped(text)) == [line]
    assert texts(f"| a | b |\n| --- | --- |\n| {escaped(text)} | end |") == ["a", "b", line, "end"]


def test_plain_names_stay_readable_and_addresses_do_not_link():
    assert escaped("age_band: 65+, non-binary, sha256:ab") == "age_band: 65+, non-binary, sha256:ab"
    assert escaped("www.a.test http://a.test @all") == r"www\.a.test http\://a.test \@all"


def test_figures_are_right_and_a_small_group_has_none(audit_of):
    audit = audit_of({"m": (300, 500), "f": (150, 500), "x": (1, 9), "y": (13, 30)})
    section = card_section(ABOUT, CONCLUSION, audit, Names())
    # Katz's interval for 150/500 over 300/500 is 0.430 to 0.582, which the score interval nears.
    assert "| sex | f | 500 | 0.500 (0.429 to 0.581) | critical |" in section
    assert "| sex | m | 500 | 1 | highest rate |" in section
    assert "| sex | x | 9 | insufficient data | not judged |" in section
    assert "| warning, but not significant |" in section
    assert "| sex | 30.0 points, over the limit | not measured: no label |" in section
    assert "- Records audited: 1,039" in section


def test_hidden_counts_stay_hidden(audit_of):
    audit = audit_of({"m": (300, 500), "f": (7, 83), "x": (40, 97)}, hide_counts_under=11)
    section = card_section(ABOUT, CONCLUSION, audit, Names())
    assert "| sex | f | hidden | hidden | critical |" in section
    assert "83" not in section and "97" not in section


@pytest.mark.parametrize("name", ["<script>x</script>", "a|b\n# c", "<!-- bias-audit:end -->"])
def test_names_cannot_add_markup(audit_of, name):
    finding = Finding(title=name, severity="high", claim=name, action=name, owner=name, kind="gap")
    conclusion = Conclusion("do_not_deploy", name, [finding], affected=name)
    section = card_section(
        ABOUT | {"model_version": name}, conclusion, audit_of({name: (9, 50), "m": (9, 50)}), Names()
    )
    tokens = PARSER.parse(section)
    assert [token.content.strip() for token in tokens if token.type == "html_block"] == [
        "<!-- bias-audit:start -->",
        "<!-- bias-audit:end -->",
    ]
    children = [child for token in tokens for child in token.children or []]
    assert {child.type for child in children} == {"text", "strong_open", "strong_close"}
    assert sum(" ".join(name.split()) in child.content for child in children) == 7


def test_where_nothing_was_tested_nothing_passes(audit_of):
    section = card_section(ABOUT, CONCLUSION, audit_of({"m": (500, 500), "f": (500, 500)}), Names())
    assert "pass" not in section and "within the limit" not in section


def test_the_tables_use_the_reports_words(audit_of):
    names = Names(Params(groups=["sex"], names={"sex": "gender", "f": "women"}))
    section = card_section(ABOUT, CONCLUSION, audit_of({"m": (300, 500), "f": (150, 500)}), names)
    assert "| gender | women | 500 |" in section and "| gender | 30.0 points" in section
