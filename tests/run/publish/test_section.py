import random
import re

import pytest
from markdown_it import MarkdownIt

from tests.support import visible_text

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"\\`*_[]()<>|~$#&!-+=.:;@/ \n1aé", "<b>", "&amp;", "-->", "---"]


def texts(markdown):
    """The text of each paragraph or cell, having checked that none holds markup."""
    inline = [token.children for token in PARSER.parse(markdown) if token.type == "inline"]
    assert {child.type for children in inline for child in children} <= {"text"}
    return ["".join(child.content for child in children) for children in inline]


@pytest.fixture
def section_of(publish):
    return lambda *groups, **keys: (publish(*groups, **keys).folder / "model_card.md").read_text()


EVEN = {"m": (9, 50), "f": (9, 50)}


def test_text_in_a_cell_renders_as_itself(section_of):
    draws = random.Random(0)
    drawn = ("".join(draws.choices(PIECES, k=draws.randint(1, 8))) for _ in range(150))
    titles = ["1. one", "$5_$10 **x** _other", "![a](b)", *filter(str.strip, drawn)]
    section = section_of(
        EVEN, findings=[{"title": title, "claim": "Seen.", "severity": "low"} for title in titles]
    )
    rows = "\n".join(line for line in section.splitlines() if "| low |" in line)
    header = "| No. | Severity | Finding |\n|---|---|---|\n"
    assert set(texts(header + rows)) >= {
        " ".join([*title.split(), "(added by the analyst)"]) for title in titles
    }


@pytest.mark.parametrize("text", ["1. one", "- a", "# a", "> a", "---", "+ a", "```", "![a](b) <b> **x**"])
def test_so_does_text_that_opens_a_paragraph(section_of, text):
    (line,) = (
        line for line in section_of(title=text).splitlines() if visible_text(PARSER.render(line)) == text
    )
    assert [token.tag for token in PARSER.parse(line)] == ["p", "", "p"]


def test_plain_names_stay_readable_and_addresses_do_not_link(section_of):
    section = section_of(title="age_band: 65+, non-binary, sha256:ab www.a.test http://a.test @all")
    assert r"age_band: 65+, non-binary, sha256:ab www\.a.test http\://a.test \@all" in section


def test_figures_are_right_and_a_small_group_has_none(section_of):
    section = section_of({"m": (300, 500), "f": (150, 500), "x": (1, 9), "y": (13, 30)})
    # Katz's interval for 150/500 over 300/500 is 0.430 to 0.582, which the score interval nears.
    assert "| sex | f | 500 | 0.500 (0.429 to 0.581) | critical |" in section
    assert "| sex | m | 500 | 1 | highest rate |" in section
    assert "| sex | x | 9 | insufficient data | not judged |" in section
    assert "| warning, but not significant |" in section
    assert "| sex | 30.0 points, over the limit | not measured: no label |" in section
    assert "- Records audited: 1,039" in section


def test_hidden_counts_stay_hidden(section_of):
    section = section_of({"m": (300, 500), "f": (7, 83), "x": (40, 97)}, hide_counts_under=11)
    assert "| sex | f | hidden | hidden | critical |" in section
    assert not re.search(r"\b(83|97)\b", section)


@pytest.mark.parametrize("name", ["<script>x</script>", "a|b\n# c", "<!-- bias-audit:end -->"])
def test_names_cannot_add_markup(section_of, name):
    finding = {"severity": "high", **dict.fromkeys(["title", "claim", "action", "owner"], name)}
    section = section_of({name: (9, 50), "m": (9, 50)}, findings=[finding], model_version=name)
    tokens = PARSER.parse(section)
    assert [token.content.strip() for token in tokens if token.type == "html_block"] == [
        "<!-- bias-audit:start -->",
        "<!-- bias-audit:end -->",
    ]
    children = [child for token in tokens for child in token.children or []]
    assert {child.type for child in children} == {"text", "strong_open", "strong_close"}
    # The version, the group, the summary, and the finding's title, action and owner.
    assert sum(" ".join(name.split()) in child.content for child in children) >= 6


def test_where_nothing_was_tested_nothing_passes(section_of):
    section = section_of({"m": (500, 500), "f": (500, 500)})
    assert "pass" not in section and "within the limit" not in section


def test_the_tables_use_the_reports_words(section_of):
    section = section_of({"m": (300, 500), "f": (150, 500)}, names={"sex": "gender", "f": "women"})
    assert "| gender | women | 500 |" in section and "| gender | 30.0 points" in section
