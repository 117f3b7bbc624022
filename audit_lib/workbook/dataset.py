"""Notebook 01: open the table, keep the rows that the audit works on, and count those left out."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import narwhals as nw
import pandas as pd

from audit_lib.data.columns import to_pandas
from audit_lib.data.counts import AUDITED
from audit_lib.data.dtypes import dtypes_of, with_dtypes
from audit_lib.data.engine import fingerprint
from audit_lib.data.keys import filter_conditions, setting_for
from audit_lib.data.labelled import model_doubts
from audit_lib.data.labels import non_answers
from audit_lib.data.open import open_table
from audit_lib.data.sample import ROW
from audit_lib.data.scan import clustered, count_rows, group_names_of, repeated_id_warnings, without_decisions
from audit_lib.data.synthetic import PLANTED_ATTRIBUTE, Draw, loan_applicants
from audit_lib.data.table import Table, columns_named
from audit_lib.errors import InputError
from audit_lib.explain import profile
from audit_lib.findings.templating import paragraphs
from audit_lib.model.scoring import TRAIN, is_logged
from audit_lib.model.swap import with_names_swapped
from audit_lib.model.training import open_training
from audit_lib.params.decisions import SYNTHETIC, CheckParams, is_database
from audit_lib.params.schema import Params
from audit_lib.params.types import parse_conditions
from audit_lib.privacy.own_tables import ROW_NUMBER, remember_people
from audit_lib.store.datasets import describe, on_spark, store
from audit_lib.store.folder import Run, read_json, write_json
from audit_lib.tables import named
from audit_lib.text import fold, shared_count
from audit_lib.workbook.deciding import SPLIT_FILE

# The attributes of the rows that `to_frame` last gave, by the run's folder.
_given: dict[Path, pd.DataFrame] = {}


def read_rows(run: Run, recipe: Draw | None = None) -> Table:
    """Open the table that the params name, and record what identifies it.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.
    recipe : callable, optional
        For `data: synthetic`, a function of `params.synthetic` and a NumPy generator that draws the
        applicants.

    Returns
    -------
    Table
        The rows, which stay on disk.

    Examples
    --------
    >>> rows = wb.read_rows(run)
    """
    table = _source(run, recipe)
    describe(run, "source", table)
    return table


def _source(run: Run, recipe: Draw | None) -> Table:
    params = run.params
    if params.data == SYNTHETIC:
        applicants = loan_applicants(params.synthetic, recipe)
        run.record(data="synthetic loan applicants", data_sha256=_hash(applicants))
        everything = params.model_copy(update={"other_fields": [*params.other_fields, PLANTED_ATTRIBUTE]})
        return replace(open_table(applicants, everything), name="the synthetic table")
    if params.spark:
        table = on_spark(params)
        run.record(data=table.name, data_sha256="", data_identity=table.identity)
        return table
    table = with_dtypes(open_table(params.data, params))
    run.record(data=table.name, data_sha256=fingerprint(table))
    if is_database(params.data):
        shutil.copyfile(table.files[0], run.data("source.parquet"))
    if params.training_data:
        run.record(training_sha256=fingerprint(open_training(params)))
    if table.log:
        run.record(log_sha256=fingerprint(table.log))
    if table.unmatched_ids:
        run.data("unmatched_ids.json").write_text(json.dumps(table.unmatched_ids, indent=2), encoding="utf-8")
        table = replace(table, warnings=(*table.warnings, *paragraphs("notes", "unmatched_ids")))
    return table


def _hash(frame: pd.DataFrame) -> str:
    return hashlib.sha256(pd.util.hash_pandas_object(frame.round(8)).to_numpy().tobytes()).hexdigest()


def to_frame(run: Run, rows: Table) -> pd.DataFrame:
    """Read all the rows into memory, in order to change them. Groups and ids stay as written.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.
    rows : Table
        What `read_rows` gave.

    Returns
    -------
    DataFrame
        It is indexed by the rows' numbers in the source. No shared page shows it.

    Examples
    --------
    >>> rows = wb.to_frame(run, wb.read_rows(run))
    >>> rows = rows.assign(over_40=rows["age"] > 40)
    """
    params = run.params
    if rows.on_spark:
        raise InputError(
            "A table on Spark stays there. Derive its columns in a view, and name that as `data`."
        )
    banded = set(map(fold, params.bands))
    ids = filter(None, (params.id, params.cluster, params.list_id))
    labels = set(map(fold, [*params.labelled_columns, *ids])) - banded
    frame = to_pandas(rows, [name for name in rows.schema if fold(name) in labels])
    guessed = {name: dtype for name, dtype in dtypes_of(frame).items() if name not in rows.dtypes}
    write_json(
        run.data("frame.json"), {"rows": len(frame), "columns": list(frame.columns), "guessed": guessed}
    )
    if not params.count:
        remember_people("table", frame)
    frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name=ROW_NUMBER))
    filtered = (condition.column for condition in filter_conditions(params))
    wanted = set(map(fold, [*params.groups, params.count or "", *filtered]))
    _given.clear()
    _given[run.folder] = frame[[name for name in frame if fold(name) in wanted]].copy()
    return frame


def keep_rows(run: Run, rows: Table | pd.DataFrame, exclusions: Mapping[str, str] | None = None) -> Table:
    """Store the rows and columns that the later notebooks work on.

    The audit compares the share of each group that was left out, as it does any rate.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.
    rows : Table or DataFrame
        What `read_rows` gave, or your changed frame from `to_frame`.
    exclusions : dict, optional
        For each reason to leave rows out, a condition as for `DataFrame.query`.

    Returns
    -------
    Table
        The stored rows, with `notes` and `warnings` on what was done to them.

    Examples
    --------
    >>> table = wb.keep_rows(run, rows, {"withdrew": "status == 'withdrawn'"})
    """
    rows = _without(run, rows, exclusions) if exclusions else rows
    params, table = run.params, rows if isinstance(rows, Table) else _edited(run, rows)
    table = with_names_swapped(table, params)
    columns = _columns_to_keep(table, params)
    if (cluster := clustered(table, params).cluster) != params.cluster:
        run.record(cluster=cluster)
        params = params.model_copy(update={"cluster": cluster})
    # A column of ids that the params do not name is not stored, so look at it now.
    guessed = tuple(repeated_id_warnings(table, params))
    doubts = (*table.doubts, *model_doubts(table.labelled, params))
    table = replace(table, warnings=table.warnings + guessed, doubts=tuple(dict.fromkeys(doubts)))
    if table.on_spark:
        describe(run, "table", table)
    else:
        chosen = table.frame.select(*map(table.col, columns)).to_native()
        number = "" if ROW in columns else f"row_number() OVER () AS {ROW},"
        numbered = chosen.project(f"*, {number} false AS {TRAIN}")
        table = store(run, "table", replace(table, frame=nw.from_native(numbered)))
    known = group_names_of(count_rows(table, without_decisions(params)))
    run.data("groups.json").write_text(json.dumps(known), encoding="utf-8")
    run.data(SPLIT_FILE).unlink(missing_ok=True)
    return table


def cell_sizes(run: Run, table: Table) -> pd.DataFrame:
    """Count the people in each group, by label.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.
    table : Table
        What `keep_rows` gave.

    Returns
    -------
    DataFrame
        A row a group. It is empty under `hide_counts_under`.

    Examples
    --------
    >>> run.save(cell_sizes=wb.cell_sizes(run, table))
    """
    return named(profile.cell_sizes(table, without_decisions(run.params), None), "cell_sizes")


def scenario_mix(run: Run, table: Table) -> pd.DataFrame:
    """Measure each group's share of each of the params' scenarios, and its base rate there.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.
    table : Table
        What `keep_rows` gave.

    Returns
    -------
    DataFrame
        A row for each scenario, group and metric. The metric `mix` is the share.

    Examples
    --------
    >>> run.save(scenario_mix=wb.scenario_mix(run, table))
    """
    return named(profile.scenario_rates(table, without_decisions(run.params), run.params), "scenario_mix")


def _columns_to_keep(table: Table, params: Params) -> list[str]:
    """Those that the params name, or all of them where the model chooses its own."""
    if params.model and not params.features:
        return list(table.schema)
    names = [*(params.swap.made if params.swap else ()), *columns_named(params)]
    if params.data == SYNTHETIC:
        names.append(PLANTED_ATTRIBUTE)
    if not is_logged(table, params):
        names = [name for name in names if name != params.amount]
    if ROW in table.schema:
        names.append(ROW)
    return list(dict.fromkeys(table.column(name, "params") for name in names))


def _without(run: Run, rows: Table | pd.DataFrame, exclusions: Mapping[str, str]) -> Table:
    """The rows that meet none of the exclusions, with a note for each of those."""
    frame, notes = to_frame(run, rows) if isinstance(rows, Table) else rows, []
    for reason, condition in exclusions.items():
        try:
            excluded = frame.query(condition).index
        except (NameError, SyntaxError, TypeError, ValueError, KeyError) as error:
            raise InputError(
                f"exclusions: the condition for {reason!r} cannot be applied ({error}). "
                "Write it as for DataFrame.query."
            ) from None
        frame = frame.drop(excluded)
        count = shared_count(len(excluded), "row", run.params.hide_counts_under)
        notes += paragraphs("notes", "excluded", reason=str(reason), rows=count)
    table = _edited(run, frame)
    return replace(table, notes=(*table.notes, *notes))


def _edited(run: Run, frame: pd.DataFrame) -> Table:
    """A user's frame as a table, with a note for the report on how it differs from the source."""
    params, index = run.params, frame.index
    if params.spark:
        raise InputError("spark: these rows are not on Spark. Leave out `spark` to audit a DataFrame.")
    numbered = index.names == [ROW_NUMBER] and index.is_unique and index.dtype.kind == "i"
    fields = [*params.other_fields, ROW] if numbered else params.other_fields
    plain = params.model_copy(update={"log": None, "selected": None, "other_fields": fields})
    table = open_table(frame.rename_axis(ROW) if numbered else frame, plain)
    source = read_json(path) if (path := run.data("source.json")).exists() else {"name": "a DataFrame"}
    given: dict[str, Any] = {"rows": len(frame), "columns": list(frame.columns)}
    read = read_json(path) if (path := run.data("frame.json")).exists() else given
    # A text file's column is still that, unless the analyst gave it another type.
    dtypes = {name: one for name, one in dtypes_of(frame).items() if one != read.get("guessed", {}).get(name)}
    gone = read["rows"] - len(frame)
    notes = paragraphs(
        "notes",
        "edited_rows",
        added=[str(name) for name in frame if name not in read["columns"]],
        left_out=gone > 0 and shared_count(gone, "row", params.hide_counts_under),
        read=read["rows"],
    )
    if not numbered:
        # Its rows no longer line up with the source's, so the source's hash would mislead.
        run.record(data=source["name"], data_sha256=_hash(frame))
    dropped, doubts = _dropped_rows(run, frame, numbered=numbered)
    return replace(
        table,
        name=f"{source['name']} as edited",
        notes=(*source.get("notes", ()), *notes),
        warnings=(*source.get("warnings", ()), *table.warnings),
        dtypes=dtypes,
        doubts=tuple(doubts),
        dropped=tuple(dropped),
    )


def _dropped_rows(
    run: Run, frame: pd.DataFrame, *, numbered: bool
) -> tuple[list[tuple[str, str, int, int]], list[str]]:
    """For each group, how many of its rows inside the filter were left out, and how many it had; and doubts.

    A row whose group was made missing or not disclosed is left out of that group. A frame that has lost its
    row numbers is compared by its groups' names, and there is a doubt if those were changed.
    """
    params, given = run.params, _given.get(run.folder)
    if given is None:
        return [], []
    records, untraced, dropped = [], [], len(frame) < len(given)
    for name in params.groups:
        left, had = _answered(frame, name, params), _answered(given, name, params)
        left = had[had.index.isin(left.index)] if numbered else left
        if len(left) >= len(had) and (numbered or not dropped):
            continue
        try:
            before, after = (_sizes(rows, name, params) for rows in (had, left))
        except InputError:  # The analyst may have made the column, or mended it.
            untraced.append(name)
            continue
        if numbered or after.index.isin(before.index).all():
            gone = (before - after.reindex(before.index, fill_value=0)).clip(lower=0)
            records += [(name, str(group), int(gone[group]), int(read)) for group, read in before.items()]
        else:
            untraced.append(name)
    return records, paragraphs("notes", "untraced_rows", attributes=untraced) if dropped and untraced else []


def _answered(rows: pd.DataFrame, name: str, params: CheckParams) -> pd.DataFrame:
    """Those with a named group."""
    column = next((one for one in rows if fold(str(one)) == fold(name)), None)
    if column is None:
        return rows
    rows = rows[rows[column].notna()]
    if rows[column].dtype.kind in "iufb":
        return rows
    names = rows[column].astype(str).str.strip()
    return rows[~names.isin(["", *non_answers(names.unique().tolist(), params)])]


def _sizes(rows: pd.DataFrame, name: str, params: CheckParams) -> pd.Series:
    """People inside the filter by group, as the audit names the groups."""
    own = {
        key: {name: one} for key in ("bands", "coding") if (one := setting_for(name, getattr(params, key)))
    }
    shared = {
        key: getattr(params, key) for key in ("count", "missing", "non_answers", "real_groups", "day_first")
    }
    columns = {fold(str(column)) for column in rows}
    inside = [
        text for text in params.filter if all(fold(one.column) in columns for one in parse_conditions(text))
    ]
    alone = CheckParams.model_validate({"groups": [name], "filter": inside, **own, **shared})
    fates = count_rows(open_table(rows, alone), alone).exclusions
    return fates[fates["fate"] == AUDITED].set_index("group")["rows"]
