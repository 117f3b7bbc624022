"""Notebook 02: the split, the model and its decisions, which the later notebooks take up."""

import os
import shutil
from dataclasses import replace
from functools import partial
from typing import Any

import narwhals as nw
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from audit_lib.data.engine import collect, parquet_rows, row_count
from audit_lib.data.numbers import find_threshold
from audit_lib.data.sample import ROW, Rows, draw_rows
from audit_lib.data.scan import without_decisions
from audit_lib.data.table import Table
from audit_lib.errors import InputError
from audit_lib.explain import profile
from audit_lib.model import load
from audit_lib.model.model import NO_VERSION, Model
from audit_lib.model.scoring import TRAIN, is_logged, with_decisions
from audit_lib.model.swap import without_texts
from audit_lib.model.training import MOST_SPLIT_ROWS, open_training, training_mask, trains_reference
from audit_lib.params.decisions import SYNTHETIC
from audit_lib.privacy.marks import declared
from audit_lib.store.datasets import (
    audited_table,
    describe,
    known_groups,
    sample_of,
    store,
    stored_table,
    write_output_log,
)
from audit_lib.store.folder import Run
from audit_lib.tables import named

SPLIT_FILE = "split.parquet"


def split_rows(run: Run, splitter: Any = None) -> pd.DataFrame:
    """Choose the rows that train a reference model. Only the others are audited.

    It does nothing where the params name a model or what was decided.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.
    splitter : scikit-learn splitter, optional
        Its first split is used. It gets whole people or lists, with the first attribute by the label to
        stratify on. The default holds out 30%.

    Returns
    -------
    DataFrame
        People by group and label, in all and on each side. It is saved as `cell_sizes`.

    Examples
    --------
    >>> wb.split_rows(run, StratifiedShuffleSplit(n_splits=1, test_size=0.5))
    """
    if not trains_reference(run.params):
        return named(pd.DataFrame(), "split")
    _keep_split(run, splitter)
    sizes = profile.cell_sizes(_split_table(run), without_decisions(run.params), TRAIN)
    run.save(cell_sizes=sizes)
    return named(sizes, "split")


def load_model(run: Run, classifier: Any = None) -> Model | None:
    """Load the params' model, or train a reference model where they name neither a model nor decisions.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.
    classifier : scikit-learn estimator, optional
        The unfitted reference model. A Pipeline that starts with a ColumnTransformer gets the features as
        they are; anything else gets them standardised and one-hot encoded. Any `random_state` left as None
        takes the params' seed. The default is a logistic regression, or for amounts a ridge regression.

    Returns
    -------
    Model or None
        None where the table holds its decisions and no model is named.

    Examples
    --------
    >>> model = wb.load_model(run, RandomForestClassifier(min_samples_leaf=20))
    """
    params = run.params
    if trains_reference(params):
        from audit_lib.model.reference import train_reference

        return train_reference(_training_rows(run, _split_table(run)), params, classifier)
    return load.load_model(params) if params.model else None


def decide(run: Run, model: Model | None) -> pd.DataFrame:
    """Store the rows to audit with their decisions: the table's own if it has them, else the model's.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.
    model : Model or None
        What `load_model` gave.

    Returns
    -------
    DataFrame
        One row that identifies the model.

    Examples
    --------
    >>> wb.decide(run, wb.load_model(run))
    """
    keep_decisions(run, _split_table(run), model)
    known, facts = run.provenance, run.facts("model")
    about = {
        "model": known["model"],
        "version": known["model_version"],
        "inputs": ", ".join(facts["inputs"]) or "not stated",
        "threshold": "its own" if model and model.predict else facts["threshold"],
    }
    if not run.params.measured.thresholded and about["threshold"] is None:
        del about["threshold"]
    return named(declared(pd.DataFrame([about])), "model")


def _keep_split(run: Run, splitter: Any = None) -> None:
    """Store the numbers of the rows that train a reference model."""
    params = run.params
    if params.count:
        raise InputError("count: a reference model needs one row a person. Name what was decided instead.")
    undecided = without_decisions(params)
    rows = draw_rows(stored_table(run), undecided, known_groups(run), size=MOST_SPLIT_ROWS, seed=params.seed)
    training = rows.numbers[training_mask(rows, params.seed, splitter)]
    pq.write_table(pa.table({ROW: training}), run.data(SPLIT_FILE))


def _split_table(run: Run) -> Table:
    """The stored rows, with those marked that train a reference model, if one is trained."""
    table = stored_table(run)
    if not trains_reference(run.params):
        return table
    if not run.data(SPLIT_FILE).exists():
        _keep_split(run)
    training = parquet_rows(run.data(SPLIT_FILE)).project(f"{ROW}, true AS {TRAIN}")
    marked = table.frame.drop(TRAIN).to_native().join(training, ROW, "left").order(ROW)
    return replace(
        table, frame=nw.from_native(marked.project(f"* REPLACE (coalesce({TRAIN}, false) AS {TRAIN})"))
    )


def _training_rows(run: Run, table: Table, fields: list[str] | None = None) -> Rows:
    """The rows that train a reference model, with `fields` or else the features."""
    training = replace(table, frame=table.frame.filter(nw.col(TRAIN)))
    if not len(collect(training.frame.head(1), table)):
        raise InputError(f"{table.name} has too few rows to train on. Give more, or give `decision`.")
    return sample_of(
        run, training, size=MOST_SPLIT_ROWS, fields=list(dict.fromkeys(fields or run.params.features))
    )


def keep_decisions(run: Run, table: Table, model: Model | None) -> None:
    """Store the rows to audit with their decisions: the table's own where it has them, else the model's."""
    params = run.params
    if model:
        model, table = model.on(table)
        if params.training_data:
            open_training(params, model.inputs)
    if is_logged(table, params):
        threshold = find_threshold(table, params)[0] if params.score else None
        if not table.on_spark:
            _link(run, "table", "audited")
        describe(run, "audited", table)
    else:
        assert model is not None
        model, table, threshold = _decided(run, table, model)
        if trains_reference(params):
            training = store(run, "training", replace(table, frame=table.frame.filter(nw.col(TRAIN))))
            rows = row_count(training.frame, training)
            note = f"{rows:,} rows trained the reference model. Only the held-out rows are audited."
            table = replace(table, frame=table.frame.filter(~nw.col(TRAIN)), notes=(*table.notes, note))
        store(run, "audited", table)
    if model and trains_reference(params):
        import skops.io

        skops.io.dump(model.estimator, run.data("reference_model.skops"))
    version = model.version if model else params.model_version
    run.record(model=model.name if model else "decisions in the table", model_version=version or NO_VERSION)
    run.save_facts(
        "model",
        {
            "threshold": threshold,
            "inputs": list(model.inputs if model else params.features),
            "note": getattr(model and model.estimator, "repair_note_", ""),
        },
    )
    if not table.on_spark:
        write_output_log(*audited_table(run), run.data("output_log.parquet"), threshold)


def _decided(run: Run, table: Table, model: Model) -> tuple[Model, Table, float | None]:
    """The model, the table with its decisions, and their threshold. Only the synthetic data plants biases."""
    params = run.params
    if params.data == SYNTHETIC:
        from audit_lib.model import reference

        model = reference.with_direct_use(model, params, partial(_training_rows, run, table))
    table, threshold = with_decisions(table, model, params)
    table = without_texts(table, threshold, model, params)
    if params.data == SYNTHETIC:
        table = reference.with_group_threshold(table, threshold, params)
    return model, table, threshold


def model_of(run: Run) -> Model | None:
    """The run's model, if it can be called. One that has changed since it scored the rows is refused."""
    version = run.provenance["model_version"]
    if trains_reference(run.params):
        import skops.io

        from audit_lib.model.reference import as_reference

        path = run.data("reference_model.skops")
        held = skops.io.get_untrusted_types(file=path)
        trusted = [
            name
            for name in held
            if name.startswith("sklearn.") or name in ("numpy.dtype", *run.params.trusted_types)
        ]
        return as_reference(skops.io.load(path, trusted=trusted), version, run.params)
    # After `swap` the rows hold no text, so there is nothing to ask the model about.
    model = load.load_model(run.params) if run.params.model and not run.params.swap else None
    require_same_version(model, run)
    return model


def require_same_version(model: Model | None, run: Run) -> None:
    """A `model_version` in the params stands, whatever a remote model calls itself."""
    if model and not run.params.model_version:
        model.require_version(run.provenance["model_version"])


def _link(run: Run, source: str, target: str) -> None:
    """The same file under a second name, without a second copy where the file system allows."""
    original, copy = run.data(f"{source}.parquet"), run.data(f"{target}.parquet")
    copy.unlink(missing_ok=True)
    try:
        os.link(original, copy)
    except OSError:
        shutil.copyfile(original, copy)
