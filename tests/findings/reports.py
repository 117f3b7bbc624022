"""Notebook 05 on an audit that looks for no cause."""

import re
import tempfile
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from types import SimpleNamespace

from audit_lib import workbook as wb
from tests.explain.steps import measured
from tests.support import conclusion_of, edit_manifest, visible_text

TODAY = date(2030, 1, 1)
COUNTED = {"groups": "g", "decision": "p", "count": "n"}
_FOLDER = tempfile.TemporaryDirectory()


@dataclass
class Reported:
    """Its attributes are the keys of `findings.json`."""

    run: object
    report: object

    def __getattr__(self, key):
        return getattr(conclusion_of(self.run), key)

    def section(self, name):
        return visible_text(getattr(self.report, name)().markup)


def reported(rows, tables=None, **keys):
    """An audit made on `TODAY`. `tables` are saved as notebook 04 would save them."""
    run = measured(Path(tempfile.mkdtemp(dir=_FOLDER.name)), rows, **{"groups": "g"} | keys)
    edit_manifest(run, started=f"{TODAY}T09:00:00+00:00")
    run.save(**tables or {})
    return Reported(run, wb.conclude(run, wb.find(run)))


def concluded(table, **keys):
    """The same for a table from `selection_rows` or `confusion_rows`."""
    return reported(table, **COUNTED | keys)


def plan_of(markup):
    """Each step of a report's plan: its text, and the numbers of the findings that it links to."""
    steps = re.search(r"Recommendations</h2>.*?<ol.*?</ol>", markup, re.DOTALL)[0].split("<li")[1:]
    return [
        SimpleNamespace(
            text=visible_text(f"<li{step}"), findings=[int(n) for n in re.findall(r'"#finding-(\d+)"', step)]
        )
        for step in steps
    ]
