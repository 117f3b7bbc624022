"""Whose rows an analyst left out in notebook 01."""

from pathlib import Path

import numpy as np
import pandas as pd

from audit_lib.count.counts import EXCLUSION_COLUMNS
from audit_lib.count.exclusions import AUDITED
from audit_lib.count.group_by import count_rows
from audit_lib.count.keys import setting_for
from audit_lib.count.non_answers import non_answers
from audit_lib.errors import InputError
from audit_lib.measure.blanks import too_little_left, uneven_exclusions
from audit_lib.params.schema import CheckParams
from audit_lib.read.open import open_table
from audit_lib.store.folder import Run
from audit_lib.text import fold, listed

# The attributes of the rows that `to_frame` last gave, by the run's folder.
_given: dict[Path, pd.DataFrame] = {}


def remember_groups(run: Run, frame: pd.DataFrame) -> None:
    wanted = set(map(fold, [*run.params.groups, run.params.count or ""]))
    _given.clear()
    _given[run.folder] = frame[[name for name in frame if fold(name) in wanted]].copy()


def dropped_rows(run: Run, frame: pd.DataFrame, *, numbered: bool) -> tuple[list[str], list[str]]:
    """Warnings where the rows left out fall unevenly, and doubts where too little is left of a group.

    A row whose group was made a blank or a non-answer is left out of that group. A frame that has lost its
    row numbers is compared by its groups' names, unless those were changed.
    """
    params, given = run.params, _given.get(run.folder)
    if given is None:
        return [], []
    records, gone, dropped, changed = [], [], len(frame) < len(given), False
    for name in params.groups:
        left, had = _answered(frame, name, params), _answered(given, name, params)
        left = had[had.index.isin(left.index)] if numbered else left
        if len(left) >= len(had) and (numbered or not dropped):
            continue
        changed = True
        try:
            (before, unsaid), (after, _) = (_sizes(rows, name, params) for rows in (had, left))
        except InputError:  # The analyst may have made the column, or mended it.
            continue
        if not (numbered or after.index.isin(before.index).all()):
            continue
        whole = before.to_numpy()
        kept = np.minimum(after.reindex(before.index, fill_value=0).to_numpy(), whole)
        for group, read, audited in zip(before.index, whole, kept, strict=True):
            records += [
                (name, group, AUDITED, audited, read),
                (name, group, "left out", read - audited, read),
            ]
        lost = before.index[too_little_left(whole, kept, params.min_count)]
        gone += [f"{name} {group}" for group in lost if group not in unsaid]
    said = f"The analyst {'left out rows' if dropped else 'blanked groups'} in the first notebook"
    if gone:
        return [], [
            f"{said}, and too little is left of {listed(gone, 4)} to audit, so the model cannot be cleared. "
            "To narrow the audit on purpose, use `filter`."
        ]
    if not records:
        return [f"{said}, and we cannot tell which groups they were of."] if dropped and changed else [], []
    uneven = uneven_exclusions(pd.DataFrame(records, columns=EXCLUSION_COLUMNS), params)
    return [f"{said}. {warning}" for warning in uneven], []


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


def _sizes(rows: pd.DataFrame, name: str, params: CheckParams) -> tuple[pd.Series, frozenset[str]]:
    """People by group, as the audit names the groups; and the names that are no group."""
    own = {
        key: {name: one} for key in ("bands", "coding") if (one := setting_for(name, getattr(params, key)))
    }
    shared = {key: getattr(params, key) for key in ("count", "missing", "non_answers", "real_groups")}
    alone = CheckParams.model_validate({"groups": [name], **own, **shared})
    counts = count_rows(open_table(rows, alone), alone)
    return counts.exclusions.groupby("group")["read"].first(), frozenset(counts.non_answers)
