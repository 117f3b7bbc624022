"""Turn the engine's raw keys into `Counts`. The same code cleans a GROUP BY and a sample of rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from audit_lib.data.counts import (
    MISSING_DECISION,
    MISSING_SCORE,
    MOST_CLASSES,
    NO_WEIGHT,
    NOT_RECORDED,
    UNDECIDED,
    UNSPECIFIED,
    Counts,
    Number,
    exclusion_table,
    refuse_many_groups,
    refuse_many_segments,
    refuse_totals,
)
from audit_lib.data.filters import period_name, read_days
from audit_lib.data.keys import filter_conditions, refuse_bad_numbers, setting_for
from audit_lib.data.labels import (
    NO,
    NO_ANSWER,
    YES,
    answer_key,
    band_names,
    group_names,
    is_yes_no,
    look_alikes,
    natural_order,
    non_answers,
    spellings_of,
    unused_positives,
    yes_or_no,
)
from audit_lib.data.numbers import AMOUNTS, checked_numbers, number_facts, runs_against
from audit_lib.data.table import Table
from audit_lib.errors import InputError, quoted
from audit_lib.params.decisions import CheckParams
from audit_lib.text import as_text, fold, plural, shared_count, tidy

# A code for each cell, and the text of each code.
Coded = tuple[np.ndarray, list[str]]
# Each attribute's groups in the whole table.
Known = Mapping[str, Sequence[str]]
# Probabilities that were rounded to two decimals can be this far from adding to 1.
_ROUNDING = 0.02
# Past this share of refusals overturned by a later stage, the stages are taken to be in the wrong order.
_MOST_OVERTURNED = 0.1
_FEW_OVERTURNED = 10
_MANY_IDS = 100_000


def clean(
    keys: pa.Table,
    table: Table,
    params: CheckParams,
    known: Known | None = None,
    numbers: dict[str, Number] | None = None,
) -> tuple[Counts, np.ndarray]:
    """The counts, and which rows of `keys` they kept.

    `known` gives each attribute's groups in the whole table, and marks `keys` as a sample of a table
    that has passed the checks already.
    """
    refuse_bad_numbers(keys, table, params)
    cells = _Cells(keys, table, params, known)
    groups = pd.DataFrame(cells.named("groups"))
    cells.add_decisions()
    reversed_score = cells.orient_score()
    cells.add_divisions()
    cells.add_units()
    cells.facts |= number_facts(keys, numbers or {})
    reason, reasons = cells.fates()
    if not (kept := cells.live & (reason == 0)).any():
        people = cells.people
        why = "; ".join(
            f"{plural(people[reason == at].sum(), 'row')} {one}" for at, one in enumerate(reasons, 1)
        )
        advice = f" ({why}). Check the filter and the columns." if people.sum() else ". Check the file."
        raise InputError(f"{table.name} has no rows to audit{advice}")
    named = [*(groups[name].cat.categories for name in groups), *cells.chances.values()]
    undisclosed = frozenset().union(*(non_answers(names, params) for names in named))
    for attribute, column in groups.items():
        if names := [name for name in column.cat.categories if name in undisclosed - {UNSPECIFIED}]:
            cells.notes.append(
                f"In {attribute}, {quoted(names, 12)} was read as “not disclosed”: counted, but not a group "
                "that anyone is measured against. List a real group under `real_groups`."
            )
    counts = Counts(
        groups,
        pd.DataFrame(cells.facts),
        exclusion_table(groups, cells.people, reason, reasons),
        notes=tuple(cells.notes),
        warnings=tuple(cells.warnings),
        doubts=table.doubts,
        dropped=table.dropped,
        reversed_score=reversed_score,
        non_answers=undisclosed,
        levels=tuple(cells.levels),
        names=cells.names,
        chances=cells.chances,
        numbers=checked_numbers(keys, kept, numbers or {}),
    )
    undecided = cells.live & np.isin(reason, [at for at, why in enumerate(reasons, 1) if why in UNDECIDED])
    if undecided.any():
        counts = replace(counts, in_scope=counts.with_facts(undecided=undecided).where(kept | undecided))
    return (counts if kept.all() else counts.where(kept)), kept


class _Cells:
    """The raw keys, and the parts of `Counts` that have been made of them so far.

    A cell is `live` if it has people and is inside the filter.
    """

    def __init__(self, keys: pa.Table, table: Table, params: CheckParams, known: Known | None) -> None:
        self.keys, self.table, self.params, self.known = keys, table, params, known
        self.has = set(keys.column_names).__contains__
        self.people = np.nan_to_num(keys["n"].to_numpy().astype(float)).astype(np.int64)
        self.failed = keys["filtered"].to_numpy() if self.has("filtered") else np.zeros(len(keys), dtype=int)
        self.live = (self.failed == 0) & (self.people > 0)
        self.facts: dict[str, Any] = {"n": self.people}
        self.names: dict[str, list[str]] = {}
        self.chances: dict[str, dict[str, str]] = {}
        self.levels: list[str] = []
        self.notes: list[str] = []
        self.warnings: list[str] = []

    def named(self, parameter: str) -> dict[str, pd.Categorical]:
        """The columns of `groups`, `strata` or `by`."""
        columns, live, params = {}, self.live, self.params
        for index, name in enumerate(getattr(params, parameter)):
            if not self.has(key := f"{parameter}{index}"):
                columns[name] = self._estimated(name, index)
                continue
            columns[name] = column = self._groups(self.keys[key], name, parameter)
            refuse_many_groups(name, column.categories[pd.unique(column.codes[live])], parameter)
            if params.count and self.known is None:
                refuse_totals(name, column[live], self.people[live], parameter)
            self.warnings += look_alikes(name, column.categories.tolist())
        return columns

    def _groups(self, column: pa.ChunkedArray, attribute: str, parameter: str) -> pd.Categorical:
        """Each cell's band, or its group once codes are named and spellings are merged."""
        if edges := setting_for(attribute, self.params.bands):
            order = [*band_names(edges), UNSPECIFIED]
            return pd.Categorical.from_codes(column.fill_null(len(order) - 1).to_numpy(), order)
        codes, raw = distinct(column, self.table)
        coding = setting_for(attribute, self.params.coding) or {}
        if parameter != "groups" and not (self.params.filter or coding):
            # Merging spellings is slow, and could not bring this many under the limit.
            refuse_many_groups(attribute, {one.strip().casefold() for one in raw}, parameter)
        people, known = np.bincount(codes, self.people, len(raw)), (self.known or {}).get(attribute, ())
        names, notes = group_names(raw, people, attribute=attribute, coding=coding, known=known)
        self.notes += notes
        return pd.Categorical(names, sorted(set(names), key=natural_order))[codes]

    def _estimated(self, attribute: str, index: int) -> pd.Categorical:
        """An attribute that `probabilities` gives. Those become facts, and everyone is unspecified."""
        given = setting_for(attribute, self.params.probabilities) or {}
        keys = self.chances[attribute] = {group: f"chance{index}_{at}" for at, group in enumerate(given)}
        raw = np.column_stack([self.keys[key].to_numpy() for key in keys.values()])
        checked = _checked_chances(raw, self.live, attribute, list(given.values()))
        self.facts |= zip(keys.values(), checked.T, strict=True)
        return pd.Categorical.from_codes(np.zeros(len(raw), dtype=int), [UNSPECIFIED])

    def _used(self, key: str) -> Coded:
        """As `distinct`, with empty text for each value that only rows outside the audit hold."""
        codes, raw = distinct(self.keys[key], self.table)
        used = np.bincount(codes[self.live], minlength=len(raw)) > 0
        return codes, [value if use else "" for value, use in zip(raw, used, strict=True)]

    def add_decisions(self) -> None:
        """What was decided, and the labels."""
        params, keys, facts = self.params, self.keys, self.facts
        answers = {role: self._used(role) for role in filter(self.has, ("decision", "label", "outcome"))}
        if params.measured.has_levels:
            graded, self.levels = _level_facts(answers, params)
            facts |= graded
            answers.pop("decision", None)
        for role, coded in answers.items():
            if f"{role}_level" not in facts:
                column, positive = getattr(params, role), getattr(params, f"{role}_positive")
                facts[role] = self._yes_or_no(coded, role, column, positive)
                if unused := unused_positives(coded[1], positive):
                    self.warnings.append(
                        f"{role}_positive lists {quoted(unused)}, which {column} never holds."
                    )
        if params.stages:
            self._add_stages()
        if self.has("unranked") and (some := self._rows(keys["unranked"].to_numpy())):
            self.notes.append(
                f"{params.rank} is missing in {some}, taken as not shown: no exposure, and not selected."
            )
        for key, fact in (("selected", "decision"), ("depth", "depth")):
            if self.has(key):
                facts[fact] = keys[key].cast(pa.int8()).fill_null(NOT_RECORDED).to_numpy()
        for name in filter(self.has, ("score", "rank", *AMOUNTS)):
            facts[name] = keys[name].to_numpy().astype(float)

    def _yes_or_no(self, coded: Coded, role: str, column: str, positive: Sequence[str]) -> np.ndarray:
        (codes, raw), counted = coded, bool(self.params.count)
        return yes_or_no(raw, positive, role=role, column=column, check=self.known is None, counted=counted)[
            codes
        ]

    def _stage(self, at: int) -> np.ndarray:
        """One stage may say yes and no where another has words of its own."""
        coded, positive = self._used(f"stage{at}"), self.params.decision_positive
        seen = set(map(answer_key, coded[1])) - NO_ANSWER
        is_plain = seen and is_yes_no(seen) and not spellings_of(positive) & (YES | NO)
        return self._yes_or_no(coded, "decision", self.params.stages[at], [] if is_plain else positive)

    def _add_stages(self) -> None:
        """Each stage's decision among those who reached it, and the decision end to end.

        A refusal after an earlier refusal is the same one written twice.
        """
        params, people = self.params, self.people * self.live
        answers = [self._stage(at) for at in range(len(params.stages))]
        # Whether the last decision so far was a refusal, or a pass that leads to a further stage.
        refused, waiting = np.zeros((2, len(people)), dtype=bool)
        for at, (name, answer) in enumerate(zip(params.stages, answers, strict=True)):
            self.facts[f"stage{at}"] = stage = np.where(refused & (answer == 0), NOT_RECORDED, answer)
            overturned = people[refused & (stage == 1)].sum()
            went_on = set(answer[waiting & (people > 0)].tolist()) - {NOT_RECORDED}
            only_there = len(went_on) < 2 and overturned >= (
                _FEW_OVERTURNED if params.measured.favourable else 1
            )
            if only_there or overturned > _MOST_OVERTURNED * people[refused].sum():
                raise InputError(
                    f"stages: people who were stopped at an earlier stage are passed in {name!r}. List the "
                    "stages in the order that people meet them, or audit each column apart as `decision`. If "
                    "the columns record rejections, give their negative value as `decision_positive`, leave "
                    "out `adverse`, and leave a stage empty for those who did not reach it."
                )
            if some := self._rows(refused & (stage == 1)):
                self.warnings.append(
                    f"Stages are out of order in {some}, with a pass in {name} after an "
                    "earlier stop. The pass stands."
                )
            waiting = (
                np.where(stage == NOT_RECORDED, waiting, stage == 1) if at < len(answers) - 1 else waiting
            )
            refused = np.where(stage == NOT_RECORDED, refused, stage == 0)
        if some := self._rows(waiting & (answers[-1] == NOT_RECORDED)):
            self.notes.append(
                f"A stage was passed and the later ones are missing in {some}, as for people who withdrew or "
                "are still waiting. End to end they count as not selected."
            )
        reached = np.any([answer != NOT_RECORDED for answer in answers], axis=0)
        self.facts["decision"] = np.where(reached, answers[-1] == 1, NOT_RECORDED)

    def orient_score(self) -> bool:
        """Everything later takes a high score to lead to the positive decision. True if it was negated."""
        params, facts = self.params, self.facts
        if (
            not params.measured.thresholded
            or params.has_threshold
            or not {"score", "decision"} <= facts.keys()
        ):
            return False
        if not runs_against(facts["score"], facts["decision"], self.people * self.live):
            return False
        facts["score"] = 0 - facts["score"]
        self.warnings.append(
            f"The positive decisions have the lower values of “{params.score}”, so AUC, the curves, the "
            f"table of other thresholds and any repair are of minus “{params.score}”."
        )
        return True

    def add_divisions(self) -> None:
        """The stratum, segments and period of each cell."""
        params, facts, names = self.params, self.facts, self.names
        if strata := list(self.named("strata").values()):
            found, stratum = np.unique(
                np.column_stack([one.codes for one in strata]), axis=0, return_inverse=True
            )
            parts = (one.categories.to_numpy()[places] for one, places in zip(strata, found.T, strict=True))
            facts["stratum"] = stratum.ravel()
            names["stratum"] = list(map(" / ".join, zip(*parts, strict=True)))
        for at, column in enumerate(self.named("by").values()):
            facts[f"by{at}"], names[f"by{at}"] = column.codes, column.categories.tolist()
        if params.time and self.known is None:
            where = f"time: column {params.time!r} of {self.table.name}"
            facts["period"], names["period"] = period_facts(self._used("day"), where, params)
            if some := self._rows(self.facts.get("period") == NOT_RECORDED):
                self.notes.append(
                    f"{params.time} is missing in {some}, counted in the whole and in no period."
                )

    def add_units(self) -> None:
        """The person, list, matched set or name that rows share."""
        params = self.params
        for role in filter(self.has, ("cluster", "list_id", "twins", "name")):
            self.facts[role] = _id_numbers(self.keys[role], self.table)
        if some := self._rows(self.facts.get("twins") == NOT_RECORDED):
            self.warnings.append(
                f"{params.twins} is missing in {some}, counted in the rates and in no matched set."
            )
        if self._rows(self.facts.get("list_id") == NOT_RECORDED):
            raise InputError(
                f"list_id: column {params.list_id!r} of {self.table.name} has missing values. Name every "
                f"row’s list, or leave those rows out with `filter: {params.list_id} is not missing`."
            )

    def _rows(self, cells: np.ndarray | bool) -> str:
        """How many audited rows these cells hold, in words that may be shared; nothing if they hold none."""
        rows = self.people[self.live & cells].sum()
        return shared_count(rows, "row", self.params.hide_counts_under) if rows else ""

    def fates(self) -> tuple[np.ndarray, list[str]]:
        """For each cell, 0 or the number of its reason for being left out; and the reasons."""
        params, failed, reasons, idle = self.params, self.failed, [], []
        for number, one in enumerate(filter_conditions(params), 1):
            reasons.append(f"outside the filter {one.column} {one.test} {', '.join(one.values)}".strip())
            if one.test == "not in" and not (failed == number).any():
                idle.append(reasons[-1])
        if idle:
            self.warnings.append(
                f"No row is {idle[0]}. A filter compares values as the file has them, before `coding`."
            )
        reasons.append(MISSING_SCORE if params.score and not params.decision else MISSING_DECISION)
        undecided = self.facts.get("decision", self.facts.get("level", np.zeros(len(failed)))) == NOT_RECORDED
        if self.has("decided"):
            undecided |= ~self.keys["decided"].to_numpy()
        reason = np.where(failed > 0, failed, np.where(undecided, len(reasons), 0))
        if params.weight:
            reasons.append(NO_WEIGHT)
            reason[(reason == 0) & self.keys["weightless"].fill_null(False).to_numpy()] = len(reasons)
        return reason, reasons


def distinct(column: pa.ChunkedArray, table: Table) -> Coded:
    """A code for each row, and the text of each code. The text of a missing value is empty."""
    encoded, missing = _encoded(column), set(map(fold, table.missing))
    texts = [as_text(value) for value in encoded.dictionary.to_pylist()]
    return encoded.indices.to_numpy(), ["" if missing and fold(text) in missing else text for text in texts]


def _id_numbers(column: pa.ChunkedArray, table: Table) -> np.ndarray:
    """A number for each id, or NOT_RECORDED, whatever the cells' order. There may be millions of ids."""
    if (
        len(column) > _MANY_IDS
        and pa.types.is_integer(column.type)
        and not (column.null_count or table.missing)
    ):
        serials = column.to_numpy()
        # Serial numbers will do as they are, which spares hashing and sorting them.
        if int(serials.max()) - int(serials.min()) < 4 * len(serials):
            return np.subtract(serials, serials.min(), dtype=np.int64, casting="unsafe")
    encoded = _encoded(column)
    ids = encoded.dictionary
    unnamed = pc.is_null(ids, nan_is_null=True)
    if "binary" not in str(ids.type):
        ids = pc.utf8_lower(pc.utf8_trim_whitespace(ids.cast(pa.string())))
        unnamed = pc.or_(unnamed, pc.is_in(ids, pa.array(["", *map(fold, table.missing)])))
    places = pc.rank(pc.if_else(unnamed, None, ids), tiebreaker="dense").to_numpy().astype(np.int64)
    return np.where(unnamed, NOT_RECORDED, places - 1)[encoded.indices.to_numpy()]


def _encoded(column: pa.ChunkedArray) -> pa.DictionaryArray:
    """The column's different values, null among them, and each row's place among those."""
    values = column.combine_chunks()
    if pa.types.is_dictionary(values.type) or pa.types.is_null(values.type):
        values = values.cast(getattr(values.type, "value_type", pa.string()))
    return values.dictionary_encode(null_encoding="encode")


def _level_facts(
    answers: Mapping[str, Coded], params: CheckParams
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Each role's place among the tiers or classes, and their names. A label of yes and no is left out."""
    levels = {answer_key(tier): tier for tier in params.tiers}
    seen = {
        role: {key: tidy(one) for one in raw if (key := answer_key(one)) in levels or key not in NO_ANSWER}
        for role, (_, raw) in answers.items()
    }
    if not params.tiers:
        levels = _classes(seen, params)
    elif stray := [one for key, one in seen.get("decision", {}).items() if key not in levels]:
        raise InputError(
            f"tiers: column {params.decision!r} holds {quoted(sorted(stray), 5)}, which `tiers` does not "
            "list. Add each in its place, from least to most favourable, or list it under `missing`."
        )
    place, facts = {key: at for at, key in enumerate(levels)}, {}
    for role, (codes, raw) in answers.items():
        values = set(seen[role])
        # Beside the tiers 0, 1 and 2, a label of 0 and 1 is negative and positive.
        is_binary = role != "decision" and len(levels) > 2 and is_yes_no(values)
        if params.tiers and (is_binary or getattr(params, f"{role}_positive") or values - levels.keys()):
            continue
        places = np.array([place.get(answer_key(one), NOT_RECORDED) for one in raw], dtype=int)
        facts["level" if role == "decision" else f"{role}_level"] = places[codes]
    return facts, list(levels.values())


def _classes(seen: Mapping[str, dict[str, str]], params: CheckParams) -> dict[str, str]:
    """The classes of the decision and the labels together, in order: the spelling of each by its key."""
    classes: dict[str, str] = {}
    for role, values in seen.items():
        if len(values) > MOST_CLASSES:
            raise InputError(
                f"multiclass: column {getattr(params, role)!r} has {len(values):,} values, and the limit "
                f"is {MOST_CLASSES}. Merge classes, or give a number as `amount`."
            )
        if values and seen.get("decision") and values.keys().isdisjoint(seen["decision"]):
            raise InputError(
                f"multiclass: {params.decision!r} holds {quoted(seen['decision'].values(), 4)}, but "
                f"{getattr(params, role)!r} holds {quoted(values.values(), 4)}. Name the classes alike."
            )
        classes |= values
    return dict(sorted(classes.items(), key=lambda item: natural_order(item[1])))


def period_facts(days: Coded, where: str, params: CheckParams) -> Coded:
    """Each cell's period, or NOT_RECORDED, and the periods in order."""
    codes, raw = days
    periods = {
        one: period_name(day, params.period, where)
        for one, day in read_days(raw, where, params.day_first).items()
    }
    if not periods:
        raise InputError(f"{where} holds no dates. Name a column that does.")
    place = {name: at for at, name in enumerate(sorted(set(periods.values())))}
    refuse_many_segments("time", params.time or "", place, "Choose a longer `period`.")
    return np.array([place.get(periods.get(one, ""), NOT_RECORDED) for one in raw], dtype=int)[codes], list(
        place
    )


def _checked_chances(
    chances: np.ndarray, live: np.ndarray, attribute: str, columns: Sequence[str]
) -> np.ndarray:
    """A row of probabilities for each cell, which adds to 1, or is all zeros where they are all missing."""
    known = live & ~np.isnan(chances).all(axis=1)
    chances = np.where(known[:, None], np.nan_to_num(chances), 0)
    total = chances.sum(axis=1)
    wrong = known & ((np.abs(total - 1) > _ROUNDING + 1e-9) | (chances < 0).any(axis=1))
    if wrong.any() or not known.any():
        row = wrong.argmax()
        found = "has a negative one" if (chances[row] < 0).any() else f"adds to {total[row]:.4g}"
        raise InputError(
            f"probabilities: for {attribute}, {quoted(columns)} must be from 0 to 1 and add to 1 in every "
            f"row, but one {found}. Name a column for every group, and give shares, not percentages."
        )
    return chances / np.where(known, total, 1)[:, None]
