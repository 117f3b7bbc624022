"""Notebooks 03 and 04 on an amount such as pay: the statutory figures, what explains a gap, and remedies."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import pandas as pd

from audit_lib.data.sample import Rows
from audit_lib.explain.pay_gaps import pay_gaps as pay_figures
from audit_lib.explain.pay_gaps import women_and_men
from audit_lib.explain.sample import Sample
from audit_lib.privacy.marks import declared
from audit_lib.privacy.protect import protect
from audit_lib.report.records.definition import attributes_by_kind, known_kinds
from audit_lib.store.datasets import sample_of, stored_table
from audit_lib.store.folder import Run
from audit_lib.store.results import load_audit
from audit_lib.store.tables import write_table
from audit_lib.tables import named

if TYPE_CHECKING:
    from audit_lib.explain.decomposition import Encoder
    from audit_lib.explain.remedies import Remedy

_MOST_ROWS = 500_000


def _rows(run: Run, most: int) -> Rows:
    return sample_of(run, stored_table(run, "audited"), size=most, fields=run.params.controls)


def pay_gaps(run: Run) -> pd.DataFrame:
    """Work out the figures for the EU's and the UK's records of the gender pay gap, from every row.

    The table with nothing hidden is written to `data/pay_gaps.csv`.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.

    Returns
    -------
    DataFrame
        One row a figure, or none unless `frameworks` asks for one of those records.

    Examples
    --------
    >>> run.save(pay_gaps=wb.pay_gaps(run))
    """
    params, figures = run.params, pd.DataFrame()
    if not params.reports_pay:
        return named(declared(figures), "pay_gaps")
    audit = load_audit(run)
    for attribute in attributes_by_kind(params, known_kinds(params, []))["sex"][:1]:
        rows = _rows(run, audit.rows)
        if sexes := women_and_men(set(rows.group(attribute))):
            figures = pay_figures(rows, params, attribute, *sexes)
            write_table(figures, run.data("pay_gaps.csv"))
    return protect("pay_gaps", figures, audit.all_rates, params)


def decompose(
    run: Run, sample: Sample, encode: "Encoder | None" = None, regression: Any = None
) -> pd.DataFrame:
    """Split each gap in an amount into a part for each of the `controls` and an unexplained part.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave. Up to 500,000 of its rows are used.
    sample : Sample
        What `draw_sample` gave.
    encode : callable, optional
        Turns a control's values into the columns of the regression. By default a number enters linearly,
        and anything else as categories.
    regression : class, optional
        Called as statsmodels' `WLS` is, which is the default.

    Returns
    -------
    DataFrame
        One row a group, scale and factor. The parts add up to the group's mean minus the reference's.

    Examples
    --------
    >>> wb.decompose(run, sample)
    """
    if not (sample.params.measured.continuous and sample.params.controls):
        return sample.shareable("decomposition")
    from audit_lib.explain.decomposition import as_columns, decomposition

    parts = decomposition(sample, _rows(run, _MOST_ROWS), encode or as_columns, regression)
    return sample.shareable("decomposition", parts)


def cost_remedies(
    run: Run,
    sample: Sample,
    remedies: "Mapping[str, Remedy] | None" = None,
    encode: "Encoder | None" = None,
    regression: Any = None,
) -> pd.DataFrame:
    """Cost the raises that bring each failing gap in recorded pay, at equal `controls`, within its limit.

    Each remedy is applied and audited again. The individual raises are written to `data/raises.csv`.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.
    sample : Sample
        What `draw_sample` gave.
    remedies : dict, optional
        By name, functions of the group's pay, their predicted pay and a size, that give each one's raise.
        By default the same percentage for everyone, and those furthest under their predicted pay first.
    encode, regression : optional
        As for `decompose`. They predict what each person would get in the other group.

    Returns
    -------
    DataFrame
        One row a group and remedy.

    Examples
    --------
    >>> wb.cost_remedies(run, sample, {"The same sum for everyone": lambda pay, _, size: size * pay.mean()})
    """
    params, path = sample.params, run.data("raises.csv")
    path.unlink(missing_ok=True)
    if params.deployed or not (params.measured.continuous and params.measured.favourable):
        return sample.shareable("remedies")
    from audit_lib.explain.decomposition import as_columns
    from audit_lib.explain.remedies import REMEDIES, costed_remedies

    costs, raises = costed_remedies(
        sample, cache(lambda: _rows(run, _MOST_ROWS)), remedies or REMEDIES, encode or as_columns, regression
    )
    if costs.empty:
        return sample.shareable("remedies")
    write_table(_with_ids(run, raises), path)
    return sample.shareable("remedies", costs)


def _with_ids(run: Run, raises: pd.DataFrame) -> pd.DataFrame:
    if not run.params.id:
        return raises
    rows = sample_of(
        run, stored_table(run, "audited"), size=_MOST_ROWS, fields=[run.params.id], as_stored=True
    )
    ids = rows.stored.iloc[:, 0].set_axis(rows.numbers)
    return raises.assign(id=raises["row"].map(ids))[["id", *raises]]
