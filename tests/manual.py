"""Follow a page of the manual as a reader would. A block that cannot be followed is an error.

A first line of comment can say that a block is a file (`# audit.yaml`), a cell to add
(`# After the cell candidates`), or a quotation from a notebook (`# The cell probe-model`).
"""

import html
import os
import re
import shlex
import shutil
import sys
from itertools import groupby

import mistune
import nbformat

from tests.service.processes import environment, running
from tests.support import QUICK_RUN, ROOT, insert_cell

# The only blocks that are not followed here.
ELSEWHERE = {
    # The fixture `finished` runs the first command, and this suite is the second.
    "README.md": r"\./run_all\.sh\ntests/run\.sh\n",
    # tests/test_extending.py renders it.
    "frameworks.md": r"{% block sign_off %}.*",
}


def blocks(page):
    """The language and text of every block, however it is fenced or indented."""
    pattern = r'<pre><code(?: class="language-([^"]*)")?>(.*?)</code></pre>'
    found = re.findall(pattern, mistune.html(page.read_text()), re.DOTALL)
    return [(language, html.unescape(text)) for language, text in found]


def steps(page):
    """What to do with each block: its kind, the file or cell that it names, and its text."""
    for language, text in blocks(page):
        if page.name in ELSEWHERE and re.fullmatch(ELSEWHERE[page.name], text, re.DOTALL):
            continue
        assert language in ("sh", "python", "yaml"), f"{page.name} has a block that no test runs:\n{text}"
        if file := re.match(r"# (\w+\.(?:yaml|py))\n", text):
            assert page.read_text().count(file[1]) > 1, f"{page.name} never uses {file[1]}"
            yield "file", file[1], text
        elif cell := re.match(r"# (After the|The) cell (\S+)\n", text):
            yield "quoted cell" if cell[1] == "The" else "added cell", cell[2], text[cell.end() :]
        elif example := re.fullmatch(r"bias-audit run(?: params/(\w+)\.yaml)?\n", text):
            yield "example", example[1] or "loans", text
        else:
            assert language != "yaml", f"{page.name} has params with no file name:\n{text}"
            yield language, None, text


def find_cell(folder, cell_id):
    (found,) = (
        (path, cell.source)
        for path in folder.glob("notebooks/*.ipynb")
        for cell in nbformat.read(path, as_version=4).cells
        if cell.id == cell_id
    )
    return found


def follow(page, folder, finished, *, quick=False, **variables):
    """Take its steps in turn, and return what they printed. Python blocks in a row are one session.

    The fixture `finished` runs an example from `params/` once for all the tests that need it. With `quick`,
    `tests/quick.py` makes the page's other runs.
    """
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    printed, log = [], folder / "printed.log"

    def execute(*command):
        with running(command, log, environment(PATH=path, **variables)) as process:
            assert process.wait() == 0, f"{command[-1]}\n{log.read_text()}"
        printed.append(log.read_text())

    for (kind, name), alike in groupby(list(steps(page)), key=lambda step: step[:2]):
        text = "".join(step[2] for step in alike)
        if kind == "file":
            (folder / name).write_text(text)
        elif kind == "quoted cell":
            assert text.strip() == find_cell(ROOT, name)[1].strip()
        elif kind == "added cell":
            insert_cell(find_cell(folder, name)[0], name, text)
        elif kind == "example":
            run = finished(name, ROOT / "params" / f"{name}.yaml")
            shutil.copytree(run, folder / "outputs" / run.name)
            (folder / "outputs/latest").symlink_to(run.name)
        elif kind == "python":
            execute(*QUICK_RUN if quick else [sys.executable], "-c", text)
        else:
            text = text.replace("bias-audit run", shlex.join(QUICK_RUN)) if quick else text
            execute("bash", "-e", "-o", "pipefail", "-c", text)
    return "".join(printed)
