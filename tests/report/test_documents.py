import re
import shutil
import subprocess
import zipfile

import pytest
from bs4 import BeautifulSoup

from tests.support import ROOT, main

docx = pytest.importorskip("docx")
pytestmark = pytest.mark.slow
RUN = ROOT / "tests/formats/3/run"
PAGE = BeautifulSoup((RUN / "report.html").read_text(), "html.parser")


def letters(text):
    return re.sub(r"\W", "", text).lower()


def test_a_word_document_has_the_reports_words_tables_and_pictures(tmp_path):
    assert main(["export", str(RUN), "--output", str(tmp_path / "report.docx")]) == 0
    document = docx.Document(tmp_path / "report.docx")
    text = letters(" ".join(one.text for one in document.paragraphs))
    assert [one.text for one in PAGE.select("p, dd, h3, figcaption") if letters(one.text) not in text] == []
    cells = [[letters(cell.text) for cell in table._cells] for table in document.tables]
    for table in PAGE.find_all("table"):
        assert [letters(cell.text) for cell in table.select("th, td")] in cells
    headings = [one.text for one in document.paragraphs if one.style.name == "Heading 1"]
    assert headings[0] == "Findings" and headings.index("Sign-off") == headings.index("Appendix") - 1
    assert len(document.inline_shapes) == len(PAGE.find_all("img")) > 0
    assert b'w:instr="PAGE"' in zipfile.ZipFile(tmp_path / "report.docx").read("word/footer1.xml")


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not installed")
def test_a_pdf_has_the_findings_the_folded_sections_and_page_numbers(tmp_path):
    assert main(["export", str(RUN), "--output", str(tmp_path / "report.pdf")]) == 0
    text = subprocess.check_output(["pdftotext", "-raw", tmp_path / "report.pdf", "-"], text=True)
    assert f"1 of {text.count(chr(12))}" in text and "Approved by" in text
    assert all(letters(one.text) in letters(text) for one in PAGE.select("h2, h3, .folded li"))


def test_a_run_of_an_earlier_format_is_exported_and_a_changed_one_is_not(tmp_path):
    run = shutil.copytree(ROOT / "tests/formats/1/run", tmp_path / "run")
    assert main(["export", str(run), "--output", str(tmp_path / "old.docx")]) == 0
    assert "Do not deploy" in [one.text for one in docx.Document(tmp_path / "old.docx").paragraphs]
    (run / "report.html").write_text("All is well.")
    assert main(["export", str(run), "--output", str(tmp_path / "new.pdf")]) == 2
