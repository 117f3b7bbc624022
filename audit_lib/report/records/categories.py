"""Selection and scoring rates by category, with every impact ratio and no pass mark."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from audit_lib.data.counts import UNSPECIFIED
from audit_lib.data.numbers import median_score, only_scores, score_of
from audit_lib.data.scan import count_rows
from audit_lib.data.table import Table
from audit_lib.findings.wording import HIDDEN
from audit_lib.measure.decisions import decision_sums
from audit_lib.measure.rules import exact
from audit_lib.measure.scope import favourable_answer
from audit_lib.measure.sums import filled, tuples, undivided, where_of
from audit_lib.params.decisions import CheckParams
from audit_lib.params.schema import Params
from audit_lib.privacy.marks import marks_of
from audit_lib.privacy.protect import why_hidden, with_marks_of
from audit_lib.report.records.definition import Facts, Framework, Sources, attributes_by_kind, known_kinds
from audit_lib.text import fold

_BEYOND = "__beyond_median"
_EXCLUDED, _FEW = "excluded from the ratios", "few people"
_COLUMNS = ["attribute", "category", "people", "hits", "rate", "impact_ratio", "remark", "known_people"]
_WHERE = ["segment_of", "segment", "level"]


def selection_rates(sources: Sources, framework: Framework) -> Facts:
    """Where counts are hidden, the highest rate may be among them, so the rows are counted again."""
    rates, params = sources.audit.all_rates, sources.params
    if only_scores(params) or "selection_rate" not in set(rates["metric"]):
        return {"selects": False}
    rates = (
        _recounted(*sources.rows(), rates) if "hidden" in rates else rates.assign(size=rates["denominator"])
    )
    cells = rates[(rates["truth"] == "label") & (rates["metric"] == "selection_rate")]
    cells = cells.assign(numerator=params.measured.favourable_rate(cells["numerator"], cells["denominator"]))
    selected = favourable_answer(params, sources.audit.threshold) if params.measured.thresholded else ""
    facts = {"selects": True, "selected": selected}
    return facts | _by_category(cells, sources, framework, "selected", "selection_rate")


def scoring_rates(sources: Sources, framework: Framework) -> Facts:
    """The share of each category on the favourable side of the whole sample's median score."""
    if not sources.scored:
        return {}
    table, params = sources.rows()
    median, score = median_score(table, params), score_of(table, params)
    higher_is_better = params.measured.favourable != count_rows(table, params).reversed_score
    side, beyond = ("above", score > median) if higher_is_better else ("below", score < median)
    table = replace(table, frame=table.frame.with_columns(**{_BEYOND: beyond}))
    if params.multiclass or not (params.measured.binary or params.tiers):
        update = {"decision": _BEYOND, "decision_positive": [], "multiclass": False, "list_id": None}
        params = params.model_copy(update=update)
    # Counted as a label, so that hiding also covers the few between the median and the threshold.
    rates = _recounted(table, params, sources.audit.all_rates, _BEYOND)
    cells = rates[(rates["metric"] == "base_rate") & (rates["denominator"] > 0)]
    cells = cells[~cells["segment_of"].isin([*params.stages, *params.crossings])].assign(level=None)
    cells = cells.drop_duplicates(["segment", "attribute", "group"])
    facts = {"side": side, "median": median, "segmented": filled(cells, "segment")}
    return facts | _by_category(cells, sources, framework, f"{side}_median", "scoring_rate")


def _recounted(
    table: Table, params: CheckParams, shared: pd.DataFrame, label: str | None = None
) -> pd.DataFrame:
    """The sums in full, marked wherever the `shared` rates are, and wherever a new `label` calls for it."""
    unused: dict[str, object] = {"label_positive": [], "outcome": None, "outcome_positive": [], "strata": []}
    named = set(map(fold, (*params.groups, *params.by)))
    bands = {name: edges for name, edges in params.bands.items() if fold(name) in named}
    params = params.model_copy(update=unused | {"label": label, "bands": bands, "own_metrics": {}})
    sums = decision_sums(count_rows(table, params, scores=False), params)
    return with_marks_of(sums, shared, params, own_label=bool(label))


def _by_category(cells: pd.DataFrame, sources: Sources, framework: Framework, hits: str, rate: str) -> Facts:
    """For everyone and then each segment, and for each tier or class: a table an attribute, and a pair."""
    params = sources.params
    kinds = known_kinds(params, [framework])
    by_kind = attributes_by_kind(params, kinds)
    wanted = [by_kind[kind] for kind in framework.wants] or [[name] for name in params.groups]
    sets = [{name} for same in wanted for name in same]
    sets += [{one, two} for first, second in combinations(wanted, 2) for one in first for two in second]
    cells = cells.assign(unknown=_unknown(cells, framework, params.real_groups), hidden=marks_of(cells))
    places: dict[tuple[str, str], dict[frozenset, list]] = {}
    for cell in tuples(cells):
        parts = (name for name in (cell.first_attribute, cell.second_attribute) if isinstance(name, str))
        places.setdefault(where_of(cell), {}).setdefault(frozenset(parts), []).append(cell)
    rows = [
        row
        for _, tables in sorted(places.items(), key=lambda place: bool(place[0][0]))
        for key in filter(tables.__contains__, map(frozenset, sets))
        for row in _table(tables[key], framework, params)
    ]
    table = pd.DataFrame(rows, columns=[*_COLUMNS, *_WHERE, "rounded"])
    table = table[[*_COLUMNS, *filled(table, *_WHERE, "rounded")]]
    cells = cells[cells["attribute"].isin(table["attribute"])]
    unknown = table[(table["category"] == "unknown") & table["hits"].isna() & (table["people"] != 0)]
    labels = cells["first_group"][cells["unknown"] & cells["second_group"].isna()]
    return {
        "table": table.rename(columns={"hits": hits, "rate": rate}),
        "lacking": [kinds[kind] for kind in framework.wants if not by_kind[kind]],
        "unknown_counts": tuples(undivided(unknown).drop_duplicates("attribute")),
        "unknown_labels": sorted(set(labels) - {UNSPECIFIED}),
        "excluded": _EXCLUDED,
        "few": _FEW,
        "why_hidden": lambda: why_hidden(cells, params),
    }


def _unknown(cells: pd.DataFrame, framework: Framework, real_groups: list[str]) -> pd.Series:
    """Groups that were not disclosed, and any further values that the framework lists."""
    labels = set(map(fold, framework.unknown)) - set(map(fold, real_groups))
    parts = cells[["first_group", "second_group"]].map(
        lambda name: isinstance(name, str) and fold(name) in labels
    )
    return cells["unspecified"] | parts.any(axis=1)


def _table(cells: list[Any], framework: Framework, params: Params) -> list[dict[str, object]]:
    """One attribute's categories, then a row that counts the people whose category is unknown."""
    known, unknown = ([cell for cell in cells if cell.unknown == side] for side in (False, True))
    base = int(sum(cell.denominator for cell in known))
    # The law's minimum is a share of the people, and not `min_count`.
    least = exact(framework.small_share) * base if params.publication.exclude_small.strip() else 0
    counted = [cell for cell in known if int(cell.denominator) >= least]
    best = max(counted, key=lambda cell: (cell.numerator / cell.denominator, not cell.hidden), default=None)
    rows = [_row(cell, best if int(cell.denominator) >= least else None, params.min_count) for cell in known]
    people = sum(cell.size for cell in unknown)
    remark = HIDDEN if np.isnan(people) else "not in the ratios"
    rows.append({"category": "unknown", "people": people, "remark": remark})
    shared = {name: getattr(cells[0], name) for name in ("attribute", *_WHERE)}
    shared["known_people"] = sum(cell.size for cell in known)
    return [shared | row for row in rows]


def _row(cell: Any, best: Any, min_count: int) -> dict[str, object]:
    """`best` has the highest rate, and is None for a category that is left out of the ratios."""
    if cell.hidden:
        return {"category": cell.group, "people": cell.size, "remark": HIDDEN}
    hits, people = int(cell.numerator), int(cell.denominator)
    figures = {"category": cell.group, "people": people, "hits": hits, "rate": hits / people}
    figures["rounded"] = True if getattr(cell, "rounded", False) else None
    if best is None:
        return figures | {"remark": _EXCLUDED}
    if best.hidden or not best.numerator:
        return figures | {"remark": "the highest rate is hidden" if best.hidden else "every rate is 0"}
    ratio = hits * int(best.denominator) / (int(best.numerator) * people)
    rounded = "rounded" if figures["rounded"] else ""
    return figures | {"impact_ratio": ratio, "remark": _FEW if people < min_count else rounded}
