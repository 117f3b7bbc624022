"""Rows that are left out or have no label: their share of each group, and the warnings on them."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from audit_lib.data.counts import AUDITED, NOT_RECORDED, UNDECIDED, Counts, fate_totals
from audit_lib.measure.adjusted import as_sums
from audit_lib.measure.groups import divisions, latest_periods
from audit_lib.measure.intervals import ALPHA, share, two_rates_p, weighted_holm
from audit_lib.params.decisions import CheckParams
from audit_lib.text import listed, percent, plural


def left_out_sums(counts: Counts, params: CheckParams) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Each comparison's basis, scope and sums.

    Rows with no decision are compared among everyone, in the latest periods and by segment.
    """
    scope, tallies = "for lack of a decision", []
    if everyone := counts.in_scope:
        whole = np.zeros(len(everyone.facts), dtype=int)
        tallies.append(("undecided", scope, _undecided(everyone, whole, [None])))
        if latest := latest_periods(everyone):
            tallies.append(("undecided", f"{scope} {latest[0]}", _undecided(everyone, latest[1] - 1, [None])))
        for one in divisions(everyone, params):
            if one.of in params.by and one.codes is not None:
                tallies.append(("undecided", scope, _undecided(everyone, one.codes, one.names)))
    dropped = [(None, *one, 1) for one in counts.dropped]
    for basis, scope, found in [*tallies, ("dropped", "after the edits in the first notebook", dropped)]:
        if any(out for *_, out, _, _ in found):
            yield basis, scope, _sums(found, counts)


def _undecided(everyone: Counts, codes: np.ndarray, segments: Sequence[str | None]) -> list[tuple]:
    """Each segment, attribute and group, its rows that have no decision, all its rows, and a row's worth.

    Weights share the rows out, and lower their worth by Kish's design effect. An estimated group has its
    expected numbers, which can only understate a gap.
    """
    facts, inside, found = everyone.facts, codes >= 0, []
    people, w = facts["n"].to_numpy() * inside, np.asarray(facts.get("w", 1))
    terms = (1, w, np.asarray(facts.get("ww", 1)), w * facts["undecided"].to_numpy())
    for attribute, column in everyone.groups.items():
        members = {
            name: facts[key].fillna(0).to_numpy()
            for name, key in everyone.chances.get(str(attribute), {}).items()
        }
        for name in members or column.cat.categories:
            own = people * (members[name] if members else (column == name).to_numpy())
            rows, weight, squares, lost = (
                np.bincount(codes * inside, own * one, len(segments)) for one in terms
            )
            lost, worth = lost * share(rows, weight), share(weight**2, squares * rows)
            found += [
                (segments[at], attribute, name, lost[at], rows[at], worth[at])
                for at in map(int, np.flatnonzero(weight))
            ]
    return found


def _sums(found: list[tuple], counts: Counts) -> pd.DataFrame:
    """Where people repeat, a row is worth as much of a person as it is among the audited rows."""
    worth = min(1, (counts.facts["cluster"].nunique() / counts.total) if "cluster" in counts.facts else 1)
    largest = {
        (segment, attribute): name
        for segment, attribute, name, *_ in sorted(found, key=lambda one: one[-2])
        if name not in counts.non_answers
    }
    records = [
        {
            "attribute": attribute,
            "group": group,
            "metric": "left_out",
            "numerator": out,
            **dict.fromkeys(("denominator", "people", "represented"), rows),
            "support": round(rows * worth),
            "effective": rows * worth * by_weight,
            "unspecified": group in counts.non_answers,
            "is_reference": group == largest[segment, attribute],
            **({"pair": segment} if segment else {}),
        }
        for segment, attribute, group, out, rows, by_weight in found
        if (segment, attribute) in largest
    ]
    return as_sums(records)


def too_little_left(whole: np.ndarray, kept: np.ndarray, min_count: int) -> np.ndarray:
    """Which groups were large enough to audit, and have lost most of their people and are so no longer."""
    return (whole >= min_count) & (kept < np.minimum(whole / 2, min_count))


def lost_groups(counts: Counts, params: CheckParams) -> list[str]:
    """A warning where missing values take most of a group that was large enough to audit."""
    fates, people = counts.exclusions, counts.facts["n"].to_numpy()
    undecided_rows = fates[fates["fate"].isin(UNDECIDED)]
    unlabelled = (
        people * (counts.facts["label"].to_numpy() == NOT_RECORDED) if "label" in counts.facts else 0 * people
    )
    if undecided_rows.empty and not unlabelled.any():
        return []
    lost, uneven = [], []
    for attribute, column in counts.groups.items():
        names, codes = column.cat.categories, column.cat.codes
        undecided = (
            undecided_rows[undecided_rows["attribute"] == attribute]
            .set_index("group")["rows"]
            .reindex(names, fill_value=0)
            .to_numpy()
        )
        audited, missing = (np.bincount(codes, weights, len(names)) for weights in (people, unlabelled))
        whole = audited + undecided
        gone = too_little_left(whole, audited - missing, params.min_count)
        lost += [f"{attribute} {name}" for name in names[gone] if name not in counts.non_answers]
        judged = (whole >= params.min_count) & ~names.isin(counts.non_answers)
        if params.twins and judged.sum() > 1:
            fewest, *_, most = sorted(
                zip(undecided[judged] / whole[judged], whole[judged], names[judged], strict=True)
            )
            if two_rates_p(most[0] * most[1], most[1], fewest[0] * fewest[1], fewest[1]) <= ALPHA:
                uneven.append(f"{attribute} {most[2]}")
    if uneven and not lost:
        # Matched pairs differ only in the attribute, so any difference in who gets a reply is its doing.
        return [
            f"The model gave nothing more often to {listed(uneven, 4)}, so those who are left cannot "
            "pass it. Audit who got a result at all, as a yes-or-no decision."
        ]
    if not lost:
        return []
    return [
        f"Missing decisions or labels leave too little of {listed(lost, 4)} to audit, so the model cannot "
        "pass."
    ]


def missing_messages(
    counts: Counts, followed: Mapping[str, str], params: CheckParams
) -> tuple[list[str], list[str]]:
    """Notes on how many rows were left out, and warnings where that is uneven.

    `followed` is what `missing_follows_decision` found for each truth.
    """

    def rows(count: float) -> str:
        return "some rows" if params.hide_counts_under else plural(count, "row")

    fates = fate_totals(counts.exclusions)
    notes = [
        f"Excluded, {fate.replace('blank', 'missing')}: {rows(count)}."
        for fate, count in fates.items()
        if fate != AUDITED
    ]
    warnings = uneven_exclusions(counts.exclusions, params) if notes else []
    for truth in ("label", "outcome"):
        if truth in counts.facts and (
            lacking := counts.facts["n"].to_numpy() @ (counts.facts[truth] == NOT_RECORDED)
        ):
            column = getattr(params, truth)
            notes.append(
                f"{column} is missing in {rows(lacking)}, left out only of the metrics that need it."
            )
            if leader := followed.get(truth):
                cause = "the decision" if leader == "decision" else f"the past decision ({params.label})"
                warnings.append(
                    f"Missing values in {column} follow {cause}, so it is known only for a selected few. "
                    "Error rates against it do not describe everyone, and cannot pass the model"
                    + (" or establish label bias." if truth == "outcome" else ".")
                )
    if counts.score_bins:
        notes.append(
            f"Scores were counted in {counts.score_bins:,} equal bins. Each AUC's interval is widened by the "
            "most that this can move it (`binning_error` in the rates). Decisions use the exact scores."
        )
    return notes, warnings


def uneven_exclusions(exclusions: pd.DataFrame, params: CheckParams) -> list[str]:
    tests = []
    for attribute, fates in exclusions.groupby("attribute", sort=False):
        read = fates.groupby("group", sort=False)["read"].first()
        lost = fates["rows"].where(fates["fate"] != AUDITED, 0).groupby(fates["group"], sort=False).sum()
        for group in read.index[(lost > 0) & (read < read.sum())]:
            own = (lost[group], read[group])
            rest = (lost.sum() - lost[group], read.sum() - read[group])
            if own[0] / own[1] > rest[0] / rest[1]:
                figures = f" ({percent(own[0] / own[1])} against {percent(rest[0] / rest[1])} of the rest)"
                text = f"{attribute} {group}{'' if params.hide_counts_under else figures}"
                tests.append((two_rates_p(*np.array([*own, *rest], dtype=float)), 1 / len(read), text))
    tests.sort()
    weights = np.array([weight for _, weight, _ in tests]) / max(exclusions["attribute"].nunique(), 1)
    adjusted = weighted_holm([p_value for p_value, *_ in tests], weights)
    uneven = [text for (*_, text), p_value in zip(tests, adjusted, strict=True) if p_value <= ALPHA]
    return [f"Exclusions differ by group, and fall most on {listed(uneven, 4)}."] if uneven else []
