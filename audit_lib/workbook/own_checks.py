"""A check of the analyst's own, from its cell to the report."""

import hashlib
from dataclasses import replace
from typing import Any

import pandas as pd

from audit_lib.errors import InputError
from audit_lib.findings.record import Finding, analyst_finding, evidence, id_of, with_cause
from audit_lib.params.sections import AnalystFinding
from audit_lib.params.validation import validated
from audit_lib.report.html import Html, say
from audit_lib.run.drafts import current_shell
from audit_lib.run.notebooks import read_notebook
from audit_lib.store.folder import Run
from audit_lib.store.locate import notebook_series
from audit_lib.tables import flattened
from audit_lib.workbook.display import show

_MOST_FIGURES = 24


def add_finding(
    run: Run,
    *,
    title: str,
    claim: str,
    severity: str = "medium",
    table: pd.DataFrame | pd.Series | None = None,
    is_cause: bool = False,
    **details: Any,
) -> Html:
    """Send a finding of your own to the report, with its figures and a link to this cell.

    Call it in any notebook before the last, where `find` picks it up.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.
    title, claim : str
        One line, and what you found. They are shown as written, so keep small counts out of them. A second
        finding with the same title replaces the first.
    severity : {'critical', 'high', 'medium', 'low'}
        A critical or high finding fails the audit.
    table : DataFrame or Series, optional
        Its figures. It passes through `run.save`, which hides small counts and refuses rows about people.
    is_cause : bool
        Whether it explains the gap against its `attribute` and `group`. That gap then gives it as a cause,
        and takes its `mechanisms` and its `action`.
    **details
        Any other key of `findings:` in a params file, such as `attribute`, `group` or `action`.

    Returns
    -------
    Html
        The claim and the table, to show as the cell's last line.

    Examples
    --------
    >>> income = sample.rows.fields["income"].groupby(sample.rows.group("sex")).median()
    >>> wb.add_finding(run, title="Incomes differ", claim="Women report less.", table=income)
    """
    keys = {"title": title, "claim": claim, "severity": severity, **details}
    given = validated(AnalystFinding, keys, where="add_finding")
    if is_cause and not (given.attribute and given.group):
        raise InputError("add_finding: with `is_cause`, give the `attribute` and `group` of the gap.")
    name = f"{id_of('own', title)[:40]}-{_digest(title)[:6]}"
    if table is not None:
        if not isinstance(table, pd.DataFrame | pd.Series):
            raise InputError("add_finding: give `table` as a pandas DataFrame or Series.")
        # Whole numbers that label the rows of a summary would be taken for row numbers.
        if (
            table.index.names == [None]
            and not isinstance(table.index, pd.RangeIndex)
            and table.index.dtype.kind == "i"
        ):
            table = table.rename_axis("index")
        run.save(**{name: table})
    cell = shell.history_manager.input_hist_raw[-1] if (shell := current_shell()) else ""
    stored = {"finding": given.model_dump(mode="json"), "id": name, "table": table is not None}
    run.save_facts(f"{name}.finding", stored | {"cell": _digest(cell), "is_cause": is_cause})
    return say(claim) + (Html() if table is None else show(run.load(name), title, file=name))


def with_added_findings(run: Run, findings: list[Finding]) -> list[Finding]:
    """The workbook's findings, and then those that `add_finding` stored."""
    for stored in _stored(run):
        name, tables = stored["id"], [stored["id"]] * stored["table"]
        links = [*_cell_link(run, stored["cell"]), *(f"metrics/{table}.csv" for table in tables)]
        figures = _figures(run.load(name)) if tables else []
        own = replace(analyst_finding(**stored["finding"]), id=name, evidence=links, figures=figures)
        findings = [*(with_cause(one, own) if stored.get("is_cause") else one for one in findings), own]
    return findings


def added_tables(run: Run) -> dict[str, Html]:
    """By finding, the table to show under it."""
    names = [stored["id"] for stored in _stored(run) if stored["table"]]
    return {name: show(run.load(name), "The analyst’s figures", most=12, file=name) for name in names}


def _stored(run: Run) -> list[dict[str, Any]]:
    return [run.facts(path.stem) for path in sorted(run.folder.glob("metrics/*.finding.json"))]


def _digest(text: str) -> str:
    return hashlib.sha256(text.strip().encode()).hexdigest()


def _cell_link(run: Run, digest: str) -> list[str]:
    """The cell is known by its code, because a kernel in batch is not told its id."""
    for path in [*sorted(run.folder.glob("notebooks/*.ipynb")), *notebook_series(run.params)]:
        for cell in read_notebook(path).cells:
            if cell.source.strip() and _digest(cell.source) == digest:
                return evidence(path.stem, cell.id)
    return []


def _figures(table: pd.DataFrame) -> list[list[str]]:
    """Its first numbers, each named by its column and by the text in its row."""
    flat = flattened(table).drop(columns=["hidden", "rounded"], errors="ignore").head(_MOST_FIGURES)
    numbers, words = flat.select_dtypes("number"), flat.select_dtypes(exclude="number")
    return [
        [", ".join(map(str, [name, *words.iloc[at].dropna()])), f"{value:,.6g}"]
        for at in range(len(flat))
        for name, value in numbers.iloc[at].dropna().items()
    ][:_MOST_FIGURES]
