"""The manual against the product."""

import json
import os
import re
import runpy
import shutil
import sys

import mistune
import pytest

from tests.manual import blocks, follow, steps
from tests.service.client import needs_extra
from tests.service.processes import free_ports
from tests.support import ROOT, bias_audit, load_params, visible_text

README, DOCS = ROOT / "README.md", sorted(ROOT.glob("docs/*.md"))
GENERATED = ("parameters.md", "reference.md", "notebooks.md")
# Any other page is a how-to, so a new one fails until a test here follows it.
NOT_HOW_TO = (
    *GENERATED,
    *("tutorial.md", "install.md", "architecture.md", "reading-a-report.md", "formats.md", "service-api.md"),
    *("methods.md", "calibration.md", "performance.md"),
)
HOW_TO = [page for page in DOCS if page.name not in NOT_HOW_TO]


@pytest.fixture
def followed(request, tmp_path, finished):
    """Follows the page that the test is named after, in a copy of the checkout's examples."""
    shutil.copytree(ROOT / "params", tmp_path / "params")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (page,) = (page for page in [README, *HOW_TO] if request.node.name == name_of_test(page))
    return lambda **variables: follow(page, tmp_path, finished, **variables)


def name_of_test(page):
    return f"test_{page.stem.lower().replace('-', '_')}"


def report(folder):
    return visible_text((folder / "outputs/latest/report.html").read_text())


@pytest.mark.parametrize("page", HOW_TO, ids=lambda page: page.name)
def test_a_how_to_opens_with_an_example_and_is_followed(page):
    assert "```" in page.read_text().partition("\n## ")[0]
    assert list(steps(page)) and name_of_test(page) in globals()


def test_every_block_of_the_tutorial_can_be_followed():
    """tests/test_install.py follows it, outside the checkout."""
    tutorial = ROOT / "docs/tutorial.md"
    assert len(list(steps(tutorial))) == len(blocks(tutorial))


def test_no_other_page_has_blocks_that_go_unrun():
    others = set(NOT_HOW_TO) - {*GENERATED, "tutorial.md", "architecture.md"}
    assert [name for name in others if blocks(ROOT / "docs" / name)] == []


@pytest.mark.parametrize("block", ["```text\nls\n```", "    ls", "~~~\nls\n~~~", "```yaml\nby: [job]\n```"])
def test_a_block_that_cannot_be_followed_is_an_error(block, tmp_path):
    (page := tmp_path / "page.md").write_text(f"# Title\n\n{block}\n")
    with pytest.raises(AssertionError, match=r"page\.md has"):
        follow(page, tmp_path, None)


def test_readme(followed):
    assert "Verdict: do not deploy" in followed()


def test_your_data(followed, tmp_path):
    assert "female" in followed()
    assert "age_band" in load_params(tmp_path / "my-audit/worked_example.yaml").groups


def test_hiring(followed):
    assert "vanishes" in followed()


def test_beyond_yes_and_no(followed):
    assert "older car premium" in followed()


def test_twins(followed):
    printed = followed()
    assert "Matched pairs" in printed and "Verdict: cannot say.\n" in printed


def test_de_identification(followed):
    assert re.search(r"^0\.\d+ \w+ False$", followed(), re.MULTILINE)


@pytest.mark.slow
def test_your_model(followed, tmp_path):
    assert str(tmp_path / "outputs") in followed(quick=True)
    assert "LogisticRegression" in report(tmp_path)


@pytest.mark.slow
def test_pay(followed, tmp_path):
    followed()
    assert {"decomposition", "remedies"} <= {path.stem for path in tmp_path.glob("outputs/latest/metrics/*")}


@pytest.mark.slow
def test_change_the_method(followed, tmp_path):
    followed(quick=True)
    for words in ("Small forest", "Inputs differ", "Approvals by sex"):
        assert words in report(tmp_path)


@pytest.mark.slow
def test_repairs(followed):
    assert "recommended" in followed()


@pytest.mark.slow
def test_frameworks(followed, tmp_path):
    followed()
    assert "Not ready to publish" in (tmp_path / "outputs/latest/nyc_ll144_summary.html").read_text()


@pytest.mark.slow
def test_pipelines(followed, tmp_path):
    assert "Exit status 1" in followed()
    assert (tmp_path / "for-review.zip").exists() and (tmp_path / "change.html").exists()


@pytest.mark.slow
@needs_extra
def test_service(followed, tmp_path):
    if not (shutil.which("curl") and shutil.which("openssl")):
        pytest.skip("curl or openssl is not installed")
    followed(PORT=str(free_ports(1)[0]), no_proxy="127.0.0.1")
    answer = json.loads((tmp_path / "answer.json").read_text())
    assert (answer["rows"], answer["direction_stated"], "overall_pass" in answer) == (9600, True, True)


@pytest.mark.slow
def test_spark(followed):
    pytest.importorskip("pyspark")
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        pytest.skip("Spark needs Java")
    quick = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    assert "9,600" in followed(SPARK_LOCAL_IP="127.0.0.1", JAVA_TOOL_OPTIONS=quick)


@pytest.mark.slow
def test_programme(followed, tmp_path):
    docx = pytest.importorskip("docx")
    pytest.importorskip("ibis")
    followed(quick=True)
    audits = json.loads(bias_audit("history", tmp_path / "programme", "--json").stdout)["audits"]
    states = [(one["name"], one["runs"], [finding["state"] for finding in one["findings"]]) for one in audits]
    assert states == [("cards", 2, ["open"])]
    assert "Do not deploy" in [one.text for one in docx.Document(tmp_path / "cards.docx").paragraphs]


def anchors(page):
    headings = re.findall(r"<h\d>(.*)</h\d>", mistune.html(page.read_text()))
    return [re.sub(r"<[^>]+>|[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "page", [README, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *DOCS], ids=lambda page: page.name
)
def test_links_and_pictures_resolve(page):
    markup = mistune.html(page.read_text())
    for path, anchor in re.findall(r'(?:href|src)="(?!http)([^"#]*)#?([^"]*)"', markup):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_pages_that_the_code_names_exist():
    folders = ("audit_lib", "benchmarks", "notebooks", "params")
    patterns = ("*.py", "*.yaml", "*.ipynb", "*.j2", "*.html")
    files = (path for name in folders for pattern in patterns for path in (ROOT / name).rglob(pattern))
    texts = (path.read_text() for path in files if ".work" not in path.parts)
    named = {page for text in texts for page in re.findall(r"\bdocs/([\w-]+\.md)", text)}
    assert named and named <= {page.name for page in DOCS}


def test_the_readme_lists_every_page():
    assert [page.name for page in DOCS if f"(docs/{page.name})" not in README.read_text()] == []


@pytest.mark.parametrize("name", GENERATED)
def test_the_reference_matches_the_code(name):
    page = runpy.run_path(str(ROOT / "scripts/reference_pages.py"))["PAGES"][name]()
    assert not re.search(r"\| (None)? \|\n", page), "a parameter or an argument has no description"
    assert (ROOT / "docs" / name).read_text() == page, "run scripts/reference_pages.py"


@pytest.mark.parametrize("path", sorted(ROOT.glob("params/*.yaml")), ids=lambda path: path.name)
def test_example_params_load(path):
    assert load_params(path).name == path.stem
