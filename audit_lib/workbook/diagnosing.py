"""Notebook 04: the sample that its checks share, and the tables that only show their results."""

from dataclasses import replace

import narwhals as nw
import numpy as np
import pandas as pd

from audit_lib.data.engine import collect, fingerprint, random_rows, row_count
from audit_lib.data.keys import inside_filter
from audit_lib.data.numbers import TOP, score_of, with_ranks
from audit_lib.data.sample import Rows, by_weight, one_row_each
from audit_lib.data.table import Table
from audit_lib.data.values import text
from audit_lib.errors import InputError
from audit_lib.explain.diagnosis import skipped_checks
from audit_lib.explain.sample import LIST_THRESHOLD, Sample
from audit_lib.measure.harms import failing_parts
from audit_lib.model.agreement import agreement, as_logged
from audit_lib.model.model import Model
from audit_lib.model.scoring import DECISION, DEFAULT_THRESHOLD, SCORE, TRAIN
from audit_lib.model.training import (
    MOST_SPLIT_ROWS,
    open_training,
    training_mask,
    training_sample,
    trains_reference,
)
from audit_lib.params.schema import Params
from audit_lib.privacy.marks import declared
from audit_lib.privacy.own_tables import remember_people
from audit_lib.store.datasets import decided_params, known_groups, sample_of, stored_table
from audit_lib.store.folder import Run
from audit_lib.store.results import load_audit, load_diagnosis
from audit_lib.tables import named
from audit_lib.workbook.deciding import model_of, require_same_version

_MORE_IF_WEIGHTED, _FEWEST_LISTS = 5, 30


def draw_sample(run: Run) -> Sample:
    """Draw the rows that notebook 04's checks share: at most `sample_rows`, and one a person.

    Where a reference model was trained, its split is kept. With sampling weights, rows are drawn in
    proportion to them, so the sample stands for the population.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.

    Returns
    -------
    Sample
        It has the `model`, its `inputs`, and the `rows`, split into `training` and `held_out`. Each of those
        has `fields` (a DataFrame), `group(attribute)` and `fact(name)`, for `decision`, `score`, `label` or
        `outcome`, where -1 is a missing label or outcome.

    Examples
    --------
    >>> sample = wb.draw_sample(run)
    >>> sample.rows.fields.groupby(sample.rows.group("sex")).median(numeric_only=True)
    """
    params, model = run.params, model_of(run)
    table, fitted_here = stored_table(run, "audited"), trains_reference(params)
    if model:
        model, table = model.on(table)
    inputs = model.inputs if model else params.features
    names = list(dict.fromkeys([*inputs, *params.other_fields, *params.controls]))
    if fitted_here:
        table = _with_training(run, table)
    table = _with_list_thresholds(table, decided_params(table, params)) if model else table
    table = _whole_lists(table, params)
    stored = [*names, LIST_THRESHOLD] if LIST_THRESHOLD in table.schema else names
    fields = [*stored, TRAIN] if fitted_here else stored

    def draw(size: int) -> Rows:
        most = size * _MORE_IF_WEIGHTED if params.weight else size
        drawn = sample_of(run, table, size=most, fields=fields, as_stored=bool(params.model))
        return by_weight(one_row_each(drawn, params.seed), size, params.seed)

    rows = draw(params.sample_rows)
    train = rows.fields[TRAIN].to_numpy(dtype=bool) if fitted_here else training_mask(rows, params.seed)
    rows = replace(rows, fields=rows.fields[names], stored=rows.stored[stored])
    if not params.count:
        remember_people("sample", rows.fields.assign(**{name: rows.group(name) for name in params.groups}))
    audit = load_audit(run)
    failing = tuple(dict.fromkeys(segment for segment, _ in failing_parts(audit) if segment))
    # Tiers and classes have no rates outside their levels.
    whole = audit if audit.levels else audit.within()
    model, threshold = _with_threshold(run, model, rows)
    sample = Sample(rows, train, fitted_here, whole, failing, params, model, threshold, draw, run.data)
    if model is None:
        return sample
    found = agreement(model, sample.audited, threshold, logged=_is_logged(table))
    if found.fault:
        without_model = params.model_copy(update={"features": list(model.inputs)})
        return replace(sample, model=None, params=without_model, agreement=found)
    return replace(sample, training_data=_training_data(run, model), agreement=found)


def _training_data(run: Run, model: Model) -> Rows | None:
    params = run.params
    if not (params.training_data and params.measured.binary):
        return None
    if (then := run.provenance.get("training_sha256")) and fingerprint(open_training(params)) != then:
        raise InputError(
            f"training_data: {params.training_data} has changed since the run began. Run the audit again."
        )
    return training_sample(model, params, known_groups(run))


def _with_list_thresholds(table: Table, params: Params) -> Table:
    """Where the top of each list is selected by score, the table with the score that each list asks for."""
    if not (params.score and params.list_id) or TOP not in (table := with_ranks(table, params)).schema:
        return table
    lists = text(table, table.column(params.list_id, "list_id")).str.to_lowercase()
    chosen = nw.when(nw.col(TOP)).then(score_of(table, params))
    frame = table.frame.with_columns(**{LIST_THRESHOLD: chosen, "__in": lists})
    return replace(table, frame=frame.with_columns(nw.col(LIST_THRESHOLD).min().over("__in")).drop("__in"))


def _whole_lists(table: Table, params: Params) -> Table:
    """As many whole lists as fit in the sample, for a repair to rank again, unless those would be few."""
    if params.measured.leading_metric != "exposure" or not params.list_id:
        return table
    name = text(table, table.column(params.list_id, "list_id")).str.to_lowercase()
    names = inside_filter(table, params).select(name=name)
    lists = collect(names.group_by("name").agg(rows=nw.len()).sort("name"), table)
    lists = lists.take(np.random.default_rng(params.seed).permutation(len(lists)))
    chosen = lists["name"].filter(lists["rows"].to_numpy().cumsum() <= params.sample_rows).to_pylist()
    if not _FEWEST_LISTS <= len(chosen) < len(lists):
        return table
    return replace(table, frame=table.frame.filter(name.is_in(chosen)))


def _with_threshold(run: Run, model: Model | None, rows: Rows) -> tuple[Model | None, float]:
    """The model, turned to run as the logged decisions do, and the threshold on its score.

    A model that decides for itself gets the threshold that selects as many, which only its refits use.
    """
    params, threshold = run.params, run.facts("model")["threshold"]
    if model and model.predict and threshold is None:
        selected = model.decide(rows.stored, DEFAULT_THRESHOLD).mean()
        threshold = np.quantile(model.score(rows.stored), 1 - selected)
    threshold = DEFAULT_THRESHOLD if threshold is None else float(threshold)
    if (
        model
        and params.decision
        and params.measured.thresholded
        and not (model.predict or params.has_threshold)
    ):
        return as_logged(model, rows, threshold)
    return model, threshold


def adjusted_gaps(sample: Sample) -> pd.DataFrame:
    """Give each group's gap at equal `controls` beside its raw gap, as notebook 03 judged them.

    Parameters
    ----------
    sample : Sample
        What `draw_sample` gave.

    Returns
    -------
    DataFrame
        One row a group and its reference. `overlap` is the share who have a counterpart.

    Examples
    --------
    >>> wb.adjusted_gaps(sample)
    """
    of_rates = sample.params.measured.leading_metric == "selection_rate"
    return named(declared(sample.audit.adjusted), "adjusted" if of_rates else "adjusted_means")


def _is_logged(audited: Table) -> bool:
    return not {SCORE, DECISION} & set(audited.schema)


def finish_diagnosis(run: Run, sample: Sample) -> pd.DataFrame:
    """Close the sample, and save what each check that could not run needs.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.
    sample : Sample
        What `draw_sample` gave.

    Returns
    -------
    DataFrame
        One row a check, with the input that it `needs` or another `reason`.

    Examples
    --------
    >>> wb.finish_diagnosis(run, sample)
    """
    require_same_version(sample.model, run)
    logged = run.params.logged if run.params.spark else _is_logged(stored_table(run, "audited"))
    found = {"model_agreement": sample.agreement.share, "model_fault": sample.agreement.fault}
    run.save_facts("sample", {"rows": len(sample.rows), **found, "logged": logged})
    skipped = skipped_checks(sample, load_diagnosis(run))
    run.write(skipped=skipped)
    return skipped


def _with_training(run: Run, held_out: Table) -> Table:
    """Both sides of the split, still 70 to 30 where a large table held out far more."""
    training = stored_table(run, "training")
    rows = row_count(training.frame, training)
    few = random_rows(held_out.frame, max(MOST_SPLIT_ROWS - rows, 0), run.params.seed + 1)
    return replace(held_out, frame=nw.concat([training.frame, few]))


def odds_ratios(effects: pd.DataFrame) -> pd.DataFrame:
    """Show the logistic regression's part of the label's test.

    Parameters
    ----------
    effects : DataFrame
        What `label_effects` gave.

    Returns
    -------
    DataFrame
        The same table. It shows the reference's odds of the favourable label over the group's.

    Examples
    --------
    >>> wb.odds_ratios(wb.label_effects(sample))
    """
    return named(effects, "odds_ratios")


def retrained_gaps(moves: pd.DataFrame) -> pd.DataFrame:
    """Show the gap and the AUC of the model retrained with each feature and without it.

    Parameters
    ----------
    moves : DataFrame
        What `neutralise_proxies` gave.

    Returns
    -------
    DataFrame
        The same table, which shows those columns.

    Examples
    --------
    >>> wb.retrained_gaps(moves)
    """
    return named(moves, "retrained")
