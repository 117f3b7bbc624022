"""The notebooks as a new user meets them: after `init`, in a real JupyterLab, in headless Chromium."""

import json
import os
import re
import secrets
import subprocess
import sys
import time
from contextlib import chdir
from urllib.parse import unquote, urlparse

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.report.test_browser import CHROMIUM
from tests.support import Stored, edit_cell, facts_of, main, messy_people

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="no Chromium on PATH or in CHROMIUM")]

OFFLINE = {
    "news_url": "None",
    "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
    "extension_manager": "readonly",
    "expose_app_in_browser": "True",
}
BAYES = "__import__('sklearn.naive_bayes').naive_bayes.GaussianNB()"
# The kernel is done when every code cell has its number, or one has failed.
FINISHED = """() => {
  const notebook = jupyterapp.shell.currentWidget.content.model.toJSON();
  const cells = notebook.cells.filter(c => c.cell_type == "code");
  const errors = cells.flatMap(c => c.outputs).filter(o => o.output_type == "error");
  return errors.length ? errors[0].traceback.join("\\n") : cells.every(c => c.execution_count) && "done";
}"""


class Lab:
    def __init__(self, page, folder):
        self.page, self.folder = page, folder

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([name, a]) => { await jupyterapp.commands.execute(name, a) }", [name, arguments]
        )

    def open(self, number):
        (path,) = self.folder.glob(f"notebooks/{number}_*.ipynb")
        self.command("docmanager:open", path=f"notebooks/{path.name}")
        self.page.wait_for_function(
            "name => { const w = jupyterapp.shell.currentWidget; return w?.context?.path.endsWith(name)"
            " && w.sessionContext.session?.kernel?.status == 'idle' }",
            arg=path.name,
        )

    def edit(self, cell, old, new):
        self.page.evaluate(
            """([id, old, now]) => {
              const cell = [...jupyterapp.shell.currentWidget.content.model.cells].find(c => c.id == id);
              cell.sharedModel.setSource(cell.sharedModel.getSource().replace(old, now)) }""",
            [cell, old, new],
        )

    def run_all(self):
        self.command("notebook:clear-all-cell-outputs")
        self.command("notebook:run-all-cells")
        assert self.page.wait_for_function(FINISHED).json_value() == "done"

    def run(self, *cells):
        for cell in cells:
            self.page.evaluate(
                "id => { const n = jupyterapp.shell.currentWidget.content; n.deselectAll();"
                " n.activeCellIndex = n.widgets.findIndex(c => c.model.id == id) }",
                cell,
            )
            self.command("notebook:run-cell")

    def add_at_bottom(self, source):
        self.page.evaluate(
            "source => { const n = jupyterapp.shell.currentWidget.content.model.sharedModel;"
            " n.addCell({cell_type: 'code', source}) }",
            source,
        )

    def shown(self, selector):
        panel = self.page.evaluate("jupyterapp.shell.currentWidget.id")
        return self.page.locator(f"[id='{panel}'] {selector}")

    @property
    def status(self):
        return self.shown(".open-run").first.text_content()

    @property
    def draft(self):
        return Stored(
            (self.folder / "notebooks" / self.shown(".open-run dd").nth(2).text_content()).resolve()
        )


@pytest.fixture
def lab(tmp_path):
    folder, home, token = tmp_path / "project", tmp_path / "jupyter", secrets.token_hex()
    folder.mkdir()
    messy_people(600).to_csv(folder / "mine.csv", index=False)
    with chdir(folder):
        assert main(["init", "mine.csv"]) == 0
    # Notebook 04 is slow, and nothing here depends on the size of its forest.
    edit_cell(
        folder / "notebooks/04_diagnose_mechanisms.ipynb",
        "probe-model",
        "n_estimators=300",
        "n_estimators=20",
    )
    (folder / "mine.yaml").write_text(
        "data: mine.csv\ngroups: [sex]\nlabel: granted\nfeatures: [merit]\nnotebooks: notebooks\n"
    )
    for plugin, settings in {
        "notebook-extension/tracker": {"windowingMode": "none"},
        "docmanager-extension/plugin": {"autosave": False},
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
        "extensionmanager-extension/plugin": {"enabled": False},
    }.items():
        path = home / "lab/user-settings/@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(settings))
    own = {f"JUPYTER_{name}_DIR": str(home) for name in ("CONFIG", "DATA", "RUNTIME")}
    own["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    command = [
        sys.executable,
        "-m",
        "jupyterlab",
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
    ]
    command += [f"--LabApp.{key}={value}" for key, value in OFFLINE.items()]
    with (tmp_path / "lab.log").open("w") as log:
        server = subprocess.Popen(
            command, cwd=folder, env=os.environ | own | {"JUPYTER_TOKEN": token}, stderr=log
        )
    try:
        while not (found := re.search(r"http://127.0.0.1:[1-9]\d*", (tmp_path / "lab.log").read_text())):
            assert server.poll() is None, (tmp_path / "lab.log").read_text()
            time.sleep(0.1)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(
                executable_path=CHROMIUM, args=["--disable-background-networking"]
            )
            page = browser.new_page(viewport={"width": 1300, "height": 1000})
            page.set_default_timeout(240_000)
            page.goto(f"{found[0]}/lab?token={token}")
            page.wait_for_selector(".jp-Launcher")
            page.evaluate("async () => { await jupyterapp.restored }")
            yield Lab(page, folder)
    finally:
        server.terminate()
        server.wait()


def test_one_audit_from_init_to_the_report(lab):
    lab.open("01")
    lab.edit("read", "applicants)", "applicants)\ndisplay(wb.to_frame(run, rows).head(20))")
    lab.run_all()
    assert "mine.yaml" in lab.status
    assert facts_of(lab.draft, "provenance")["data"] == "mine.csv"
    # The user sees rows about people, and the draft's copy of the notebook does not keep them.
    assert "nurse" in lab.shown("table:has-text('nurse')").text_content()
    kept = (lab.draft.folder / "notebooks/01_build_dataset.ipynb").read_text()
    assert "nurse" not in kept and "Cell sizes" in kept

    # The model is changed after a whole run, and only its own cells are run again.
    lab.open("02")
    lab.run_all()
    lab.edit("classifier", "LogisticRegression(max_iter=1000)", BAYES)
    lab.run("classifier", "model")
    lab.open("03")
    lab.run("parameters", "imports", "open-run")
    assert "GaussianNB" in lab.status
    expect(lab.shown(".warning:has-text('02_score_model'):has-text('not saved')")).to_be_visible()

    # The model is saved. The threshold is only run.
    lab.open("02")
    lab.run("close-run")
    lab.command("docmanager:save")
    lab.edit("parameters", "settings = {}", 'settings = {"threshold": 0.7}')
    lab.run_all()

    # Cells at the bottom are below `close_run`.
    lab.open("03")
    lab.page.evaluate("async () => { await jupyterapp.shell.currentWidget.sessionContext.restartKernel() }")
    lab.add_at_bottom("run.save(mine=rates.head(2))")
    lab.run_all()
    lab.open("05")
    lab.add_at_bottom("""wb.say(f"My table has {len(run.load('mine'))} rows.")""")
    lab.command("docmanager:save")
    lab.run_all()
    draft = lab.draft
    assert "threshold = 0.7 (run in 02_score_model, not saved)" in lab.status
    assert facts_of(draft, "model")["threshold"] == 0.7
    assert (
        facts_of(draft, "provenance")["model_version"].startswith("GaussianNB")
        and "LogisticRegression" not in lab.status
    )

    # Outputs have the report's look in either theme, and JupyterLab keeps its own.
    for theme in ("Light", "Dark"):
        lab.command("apputils:change-theme", theme=f"JupyterLab {theme}")
        expect(lab.page.locator("body")).to_have_attribute(
            "data-jp-theme-name", f"JupyterLab {theme}", timeout=60_000
        )
        lab.page.wait_for_selector("#jupyterlab-splash", state="detached")
        expect(lab.shown(".verdict")).to_have_css("border-left-width", "8px")
        expect(lab.shown(".audit .summary")).to_have_css("color", "rgb(28, 36, 48)")
        expect(lab.shown(".audit:has(.verdict)")).to_have_css("background-color", "rgb(255, 255, 255)")
        expect(lab.page.locator("body")).to_have_css("max-width", "none")
        for name in ("open-run", "verdict", "finding", "scroll"):
            expect(lab.shown(f".{name}:visible").first).to_be_visible()

    links = lab.shown(".audit a[href*='/files/']").evaluate_all("all => all.map(a => a.href)")
    assert len(links) > 5
    for link in links:
        assert (lab.folder / unquote(urlparse(link).path).removeprefix("/files/")).is_file(), link

    report = (draft.folder / "report.html").read_text()
    assert report.count("<style") == 1
    assert "GaussianNB" in report and "My table has 2 rows." in report
    for link in set(re.findall(r'<a href="([^#"][^"]*)"', report)):
        file, _, anchor = link.partition("#")
        assert not anchor or f'id="{anchor}"' in (draft.folder / file).read_text(), link
        assert (draft.folder / unquote(file)).is_file(), link

    lab.shown("a:text('Open the report')").click()
    opened = lab.page.frame_locator(".jp-HTMLViewer iframe")
    opened.locator(".verdict").wait_for()
    lab.open("05")
    lab.shown(".finding a[href*='/notebooks/0']").first.click()
    lab.page.frame_locator(".jp-HTMLViewer iframe >> nth=1").locator("main.notebook").wait_for()

    # The threshold is taken out again, under the kernel that is still open on 05.
    lab.open("02")
    lab.edit("parameters", '{"threshold": 0.7}', "{}")
    lab.command("docmanager:save")
    lab.open("05")
    lab.run("verdict")
    expect(lab.shown(".jp-OutputArea-output:has-text('again from the top')")).to_be_visible()
