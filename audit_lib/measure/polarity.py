"""Whether the decision and the truth are read the same way round, as `approved` and `default` are not."""

import numpy as np
import pandas as pd

from audit_lib.measure.intervals import share
from audit_lib.measure.sums import tuples, where_of
from audit_lib.params.schema import CheckParams

# A useless model must not be taken for a reversed one: the odds must be this low, by this many errors.
_ODDS_RATIO, _ERRORS = 2 / 3, 3.5
# By group, the true and false positive rates, each with its effective size.
_Groups = dict[str, dict[str, tuple[float, float]]]


def opposed_truths(rates: pd.DataFrame, params: CheckParams) -> list[str]:
    """A warning where, within the groups of every attribute, a yes goes mostly to those whose truth is no."""
    sides: dict[str, dict[str, dict[str, _Groups]]] = {}
    read = ("truth", "attribute", "group", "metric", "segment", "level", "value", "effective")
    for row in tuples(rates, *read):
        if (
            row.metric in ("tpr", "fpr")
            and row.attribute in params.groups
            and not (where := where_of(row))[0]
        ):
            groups = sides.setdefault(row.truth, {}).setdefault(row.attribute, {}).setdefault(where[1], {})
            groups.setdefault(row.group, {})[row.metric] = row.value, row.effective
    given = "a better tier" if params.tiers else "the positive decision"
    way_out = "the order of `tiers`" if params.tiers else "`decision_positive` or the direction of any score"
    return [
        f"The decisions run against “{getattr(params, truth)}”: those who count as positive in it get "
        f"{given} less often than the rest. One of the two is probably read the wrong way round, which "
        f"would swap the error rates, or who is harmed. Check `{truth}_positive`, and {way_out}."
        for truth, attributes in sides.items()
        if not params.multiclass
        and all(any(map(_opposed, levels.values())) for levels in attributes.values())
    ]


def _opposed(groups: _Groups) -> bool:
    """Mantel and Haenszel's odds ratio and test, on the effective counts."""
    both = [(*one["tpr"], *one["fpr"]) for one in groups.values() if len(one) == 2]
    tpr, positives, fpr, negatives = np.nan_to_num(np.array(both, dtype=float).reshape(-1, 4)).T
    weight = np.nan_to_num(share(positives * negatives, positives + negatives))
    selected = np.nan_to_num(share(tpr * positives + fpr * negatives, positives + negatives))
    error = np.sqrt(abs(weight @ (selected * (1 - selected))))
    low = weight @ (tpr * (1 - fpr)) < _ODDS_RATIO * (weight @ (fpr * (1 - tpr)))
    return bool(low and weight @ (fpr - tpr) > _ERRORS * error)
