"""The figures that the EU's and the UK's laws on the gender pay gap ask for, from every audited row.

A gap is the men's figure minus the women's, as a share of the men's, so it is positive where women get less.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from audit_lib.columns import fixed
from audit_lib.data.sample import Rows
from audit_lib.measure.groups import divisions
from audit_lib.params.schema import Params
from audit_lib.text import fold

QUARTILES = ("lower quartile", "lower middle quartile", "upper middle quartile", "upper quartile")
# Article 10(1)(a) of Directive (EU) 2023/970.
ASSESSMENT_GAP = 0.05
_WOMEN, _MEN = ("women", "woman", "female", "females", "f", "w"), ("men", "man", "male", "males", "m")


def women_and_men(groups: Iterable[str]) -> tuple[str, str] | None:
    """The two groups' names, if each can be told from its spelling."""
    women, men = ([name for name in groups if fold(name) in known] for known in (_WOMEN, _MEN))
    return (women[0], men[0]) if len(women) == len(men) == 1 else None


def pay_gaps(rows: Rows, params: Params, attribute: str, women: str, men: str) -> pd.DataFrame:
    """A row for each figure, over everyone and then in each category of workers.

    `fewest` is the smallest number of people that a figure rests on. A category's means are not given,
    because those of a small one would follow from the others' by subtraction.
    """
    sex = pd.Series(rows.group(attribute))
    pay = _components(rows)[sex.isin([women, men])].assign(woman=sex == women)
    level = "hourly total" if params.hours else "total"
    records = [
        _gap(pay, component, average)
        for component in pay.columns.drop("woman")
        for average in ("mean", "median")
    ]
    if "variable" in pay:
        paid, workers = (pay.groupby("woman")[name].count() for name in ("variable, if paid", "total"))
        shares = {side: (paid / workers).get(side == "women") for side in ("women", "men")}
        counts = {"fewest": workers.reindex([True, False], fill_value=0).min()}
        counts["smallest_count"] = min(filter(None, [*paid, *(workers - paid)]), default=0)
        records.append({"component": "variable", "figure": "share paid"} | shares | counts)
    # Without hours, the UK's record takes basic pay to be the hourly rate.
    for ranked_by in [level] if params.hours else pay.columns.intersection(["total", "basic"]):
        records += _quartiles(pay.dropna(subset=ranked_by), ranked_by)
    for division in (one for one in divisions(rows.counts, params) if one.of in params.by):
        for name, own in pay.groupby(pd.Series(np.array(division.names)[division.codes])):
            for component in own.columns.drop(["woman", *own.filter(like="if paid")]):
                found: dict[str, Any] = _gap(own, component, "mean") | {
                    "segment_of": division.of,
                    "segment": name,
                }
                if component == level and not np.isnan(found["gap"]):
                    found["reaches_limit"] = round(abs(found["gap"]), 12) >= ASSESSMENT_GAP
                records.append(found | {"women": np.nan, "men": np.nan})
    return fixed("pay_gaps", pd.DataFrame(records))


def _components(rows: Rows) -> pd.DataFrame:
    """A missing bonus is none. Someone with no paid hours has no hourly pay."""
    pay = pd.DataFrame({"total": rows.fact("amount")})
    if rows.has("variable_pay"):
        variable = pd.Series(rows.fact("variable_pay")).fillna(0)
        pay = pay.assign(basic=pay["total"], total=pay["total"] + variable, variable=variable)
        pay["variable, if paid"] = variable.where(variable > 0)
    if rows.has("hours"):
        hours = pd.Series(rows.fact("hours")).where(lambda hours: hours > 0)
        pay = pay.join(pay.div(hours, axis="index").add_prefix("hourly "))
    return pay


def _gap(pay: pd.DataFrame, component: str, average: str) -> dict[str, Any]:
    women, men = (pay[component][pay["woman"] == side].dropna() for side in (True, False))
    own, other = (one.agg(average) if len(one) else np.nan for one in (women, men))
    # An average over many who got nothing would still give away the few who got something.
    paid = [len(one) for one in (women, men)] + [count for one in (women, men) if (count := (one != 0).sum())]
    return {
        "component": component,
        "figure": average,
        "women": own,
        "men": other,
        "gap": (other - own) / other if other > 0 else np.nan,
        "fewest": min(filter(None, paid), default=0),
        # A gap that is rounded to this leaves either side's total unsure by a standard deviation.
        "step": pay[component].std() / min(paid[:2]) / other if other > 0 and len(women) else np.nan,
    }


def _quartiles(pay: pd.DataFrame, level: str) -> Iterator[dict[str, Any]]:
    """Those on the same pay are spread over the bands in their own proportions (UK regulation 13(2))."""
    women = pay["woman"].groupby(pay[level].round(9)).transform("mean")[pay[level].sort_values().index]
    smaller = min(pay["woman"].sum(), (~pay["woman"]).sum())
    for name, band in zip(QUARTILES, np.array_split(women.to_numpy(), 4), strict=True):
        share = band.mean() if len(band) else np.nan
        yield {
            "component": level,
            "figure": name,
            "women": share,
            "men": 1 - share,
            "fewest": min(len(band), smaller),
            "smallest_count": min(filter(None, [band.sum(), (1 - band).sum()]), default=0),
        }
