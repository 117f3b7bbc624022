import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from audit_lib import InputError
from audit_lib import workbook as wb

START, END = "<!-- bias-audit:start -->", "<!-- bias-audit:end -->"


def section(words):
    return f"{START}\n{words}\n{END}\n"


@pytest.fixture
def update_card(publish):
    """Gives the section of a run whose summary is these words."""
    return lambda card, words: (publish(model_card=card, title=words).folder / "model_card.md").read_text()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("before", "after"), [("", ""), ("# é\n\n\ta \\1 ", "\n\n b\t\\1 #")])
def test_only_the_section_changes(tmp_path, update_card, before, after, newline):
    def card_with(section):
        return f"\ufeff{before}\n{section}{after}".replace("\n", newline).encode()

    card = tmp_path / "card.md"
    card.write_bytes(card_with(section("old")))
    new = update_card(card, r"new \1")
    assert "new" in new and card.read_bytes() == card_with(new)


@pytest.mark.parametrize("ending", ["", "\n", "\n\n"])
def test_a_card_without_a_section_gains_one_once(tmp_path, update_card, ending):
    card = tmp_path / "card.md"
    card.write_text(f"# Model{ending}")
    sections = [update_card(card, words) for words in ("first", "second")]
    assert card.read_text() == f"# Model\n\n{sections[1]}"


def test_markers_in_a_code_block_are_an_example(tmp_path, update_card):
    card, example = tmp_path / "card.md", f"````\n```\n{section('example')}````\n"
    card.write_text(example)
    real = update_card(card, "real")
    assert card.read_text() == f"{example}\n{real}"


def test_a_link_and_the_permissions_survive(tmp_path, update_card):
    card, link = tmp_path / "card.md", tmp_path / "README.md"
    card.write_text("# Model\n")
    card.chmod(0o640)
    link.symlink_to(card)
    update_card(link, "new")
    assert link.is_symlink() and "new" in card.read_text()
    assert stat.S_IMODE(card.stat().st_mode) == 0o640
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "README.md",
        "card.md",
        "notebooks",
        "outputs",
    ]


def test_runs_at_once_leave_one_whole_section(tmp_path, update_card):
    card = tmp_path / "card.md"
    with ThreadPoolExecutor(8) as pool:
        sections = list(pool.map(lambda number: update_card(card, f"Run {number}"), range(8)))
    assert card.read_text() in sections


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (f"{START}\nmy own words\n".encode(), "Correct the markers"),
        (f"{END}\n{START}\n".encode(), "Correct the markers"),
        ((section("a") + "mine\n" + section("b")).encode(), "Correct the markers"),
        (b"```\ncode", "Close the block"),
        ("café".encode("cp1252"), "not UTF-8"),
        ("card".encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_a_doubtful_card_is_refused_untouched(tmp_path, update_card, content, words):
    card = tmp_path / "card.md"
    card.write_bytes(content)
    with pytest.raises(InputError, match=f"card.md.*{words}"):
        update_card(card, "new")
    assert card.read_bytes() == content


@pytest.mark.parametrize("name", ["absent/card.md", "."])
def test_a_path_that_cannot_hold_a_card_is_refused(tmp_path, update_card, name):
    with pytest.raises(InputError, match="model_card: cannot"):
        update_card(tmp_path / name, "new")


def test_a_card_that_is_spoilt_during_the_run_is_left_untouched(tmp_path, publish, monkeypatch):
    card, conclude = tmp_path / "card.md", wb.conclude
    monkeypatch.setattr(wb, "conclude", lambda *given: card.write_text(START) and conclude(*given))
    with pytest.raises(InputError, match=r"card\.md.*Correct the markers.*model_card\.md"):
        publish({"f": (5, 50), "m": (5, 50)}, model_card=card)
    assert card.read_text() == START
