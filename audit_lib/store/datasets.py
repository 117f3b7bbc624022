"""The rows of a run and the decision on each, kept under `data/`.

A table on Spark is not copied. Each notebook opens it again, and checks that it is still the same.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import narwhals as nw

from audit_lib.atomic import replacing
from audit_lib.data.counts import MOST_ANSWERS, NOT_RECORDED, refuse_many_answers
from audit_lib.data.engine import collect, parquet_rows, reading
from audit_lib.data.keys import failed_filter
from audit_lib.data.labels import answer_key, spellings_of, yes_or_no
from audit_lib.data.numbers import amount_columns, with_ranks
from audit_lib.data.open import split_selected
from audit_lib.data.sample import ROW, Rows, draw_rows
from audit_lib.data.scan import decision_keys
from audit_lib.data.table import Table
from audit_lib.data.values import text
from audit_lib.errors import InputError
from audit_lib.model.scoring import DECISION, SCORE
from audit_lib.params.decisions import CheckParams
from audit_lib.params.schema import Params
from audit_lib.store.folder import Run

_DESCRIPTION = (
    *("name", "decimal", "missing", "notes", "warnings", "notations", "dtypes", "types"),
    *("labelled", "doubts", "dropped"),
)


def store(run: Run, name: str, table: Table) -> Table:
    """Stream a table to `data/NAME.parquet`, and return it as read from there."""
    with replacing(run.data(f"{name}.parquet")) as draft, reading(table):
        table.frame.to_native().write_parquet(str(draft))
    describe(run, name, table)
    return stored_table(run, name)


def describe(run: Run, name: str, table: Table) -> None:
    description = {key: getattr(table, key) for key in _DESCRIPTION}
    run.data(f"{name}.json").write_text(json.dumps(description), encoding="utf-8")


def stored_table(run: Run, name: str = "table") -> Table:
    path = run.stored(f"data/{name}.json" if run.params.spark else f"data/{name}.parquet")
    if not path.exists():
        raise InputError(
            f"{run.folder} has no data/{path.name}. Run the earlier notebooks, or use the full run."
        )
    description = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    described: dict[str, Any] = {
        key: tuple(v) if isinstance(v, list) else v for key, v in description.items()
    }
    if run.params.spark:
        return replace(_reopened(run), **described)
    rows = parquet_rows(path)
    return Table(nw.from_native(rows), **described)


def on_spark(params: Params) -> Table:
    from audit_lib.data.spark import open_spark

    return split_selected(open_spark(params.data, params, identify=True), params)


def _reopened(run: Run) -> Table:
    table, then = on_spark(run.params), run.provenance["data_identity"]
    if table.identity != then:
        raise InputError(
            f"{table.name} has changed since the run began: it was {then}, and is {table.identity}. "
            "Run the audit again, on a snapshot if the table is still being written."
        )
    return table


def audited_table(run: Run) -> tuple[Table, CheckParams]:
    """The audited rows with their decisions, and the params under which to count them."""
    table = stored_table(run, "audited")
    return table, decided_params(table, run.params)


def decided_params(table: Table, params: Params) -> Params:
    """Where a model made the decisions, params that point at the columns it added."""
    if DECISION not in table.schema:
        key = "amount" if params.measured.continuous else "score"
        return params.model_copy(update={key: SCORE}) if SCORE in table.schema else params
    unused = dict.fromkeys(("threshold", "top_k", "top_share"))
    made: dict[str, Any] = {
        "decision": DECISION,
        "decision_positive": [],
        "score": SCORE if SCORE in table.schema else None,
    }
    return params.model_copy(update=unused | made)


def known_groups(run: Run) -> dict[str, list[str]]:
    """Each attribute's groups, as the whole table names them."""
    return json.loads(run.data("groups.json").read_text(encoding="utf-8"))


def sample_of(
    run: Run, table: Table, *, size: int, fields: list[str] | None = None, as_stored: bool = False
) -> Rows:
    """A seeded, stratified sample of one of the run's tables, with groups named as in the whole."""
    params = decided_params(table, run.params)
    threshold = run.facts("model").get("threshold") if params.score and not params.decision else None
    return draw_rows(
        table,
        params,
        known_groups(run),
        size=size,
        seed=params.seed,
        fields=fields or [],
        as_stored=as_stored,
        threshold=threshold,
    )


def write_output_log(table: Table, params: CheckParams, path: Path, threshold: float | None) -> None:
    """`record` is the id, else the row's number in the source.

    `decision` is 1, 0 or null, and for stages the one end to end; or the tier or class. `score`, `amount`,
    `rank` and `list_id` come where the audit has them.
    """
    table = with_ranks(table, params)
    frame = table.frame.filter(failed_filter(table, params) == 0) if params.filter else table.frame
    columns = {"record": table.col(table.column(params.id, "id")) if params.id else nw.col(ROW)}
    found = decision_keys(table, params, threshold) | amount_columns(table, params)
    if params.decision and params.measured.has_levels:
        columns["decision"] = text(table, table.column(params.decision, "decision"))
    elif names := [params.decision] if params.decision else params.stages:
        answers = [_answers(table, frame, name, params) for name in names]
        reached = nw.any_horizontal(*(~one.is_null() for one in answers), ignore_nulls=True)
        columns["decision"] = nw.when(reached).then(answers[-1].fill_null(False)).cast(nw.Int8)
    elif "selected" in found:
        columns["decision"] = found["selected"].cast(nw.Int8)
    columns |= {name: found[name] for name in ("score", "amount", "rank") if name in found}
    if params.list_id:
        columns["list_id"] = table.col(table.column(params.list_id, "list_id"))
    frame.select(**columns).to_native().write_parquet(str(path))


def _answers(table: Table, frame: nw.LazyFrame, name: str, params: CheckParams) -> nw.Expr:
    """True, false or null. One stage may say yes and no where another has words of its own."""
    written, positive = text(table, table.column(name, "decision")), params.decision_positive
    found = collect(frame.select(value=written).drop_nulls().unique().head(MOST_ANSWERS + 1), table)
    values = found["value"].to_pylist()
    refuse_many_answers("decision", name, values)
    if params.stages and spellings_of(positive).isdisjoint(map(answer_key, values)):
        positive = []
    answers = yes_or_no(values, positive, role="decision", column=name, check=not params.stages)
    yes, known = (
        [value for value, keep in zip(values, mask, strict=True) if keep] or [""]
        for mask in (answers == 1, answers != NOT_RECORDED)
    )
    return nw.when(written.is_in(known)).then(written.is_in(yes))
