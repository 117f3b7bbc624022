"""The sample that every test of a cause is given, and the rules that the tests share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from audit_lib.columns import COLUMNS
from audit_lib.data.counts import NOT_RECORDED
from audit_lib.data.keys import setting_for
from audit_lib.data.sample import Rows
from audit_lib.errors import NotTried
from audit_lib.measure.audit import Audit
from audit_lib.measure.decisions import missing_follows_decision
from audit_lib.measure.intervals import bonferroni, weighted_holm
from audit_lib.model.agreement import Agreement
from audit_lib.model.model import Model, unprotected
from audit_lib.params.schema import Params
from audit_lib.privacy.marks import declared
from audit_lib.privacy.protect import protect
from audit_lib.tables import TABLES, named
from audit_lib.text import fold

# The 5% chance of naming any absent cause is shared equally, so that each check can be judged on its own.
CHECKS = ("proxy", "label", "threshold", "ranking", "calibration", "base_rate", "missingness", "slices")
FEWEST_ROWS = 10
# What a repair may learn that is no yes or no.
NUMBERS = ("actual", "score")
# A rare decision cannot move by many points, so a tenth of its rate matters too.
A_TENTH = 0.1
# Among a ranking's stored columns, this holds the lowest score that is selected in each row's list.
LIST_THRESHOLD = "__list_threshold"


class Pair(NamedTuple):
    """Two groups of one attribute."""

    attribute: str
    group: str
    reference: str

    def sides(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Which rows are in the group, and which in its reference."""
        group = rows.group(self.attribute)
        return group == self.group, group == self.reference

    def among(self, rows: Rows) -> tuple[Rows, np.ndarray]:
        """The rows of both groups, and which of those are the group's."""
        own, other = self.sides(rows)
        return subset(rows, own | other), own[own | other]

    def worse_first(self, difference: float, better: int) -> "Pair":
        """The pair with the worse-off as its group. `better` is the sign of a difference that is good."""
        behind = (difference < 0) == (better > 0)
        return self if behind else Pair(self.attribute, self.reference, self.group)


@dataclass(frozen=True)
class Sample:
    """Independent rows, with their audit and with the model where it can be called.

    Give the model `rows.stored`, never `rows.fields`.
    """

    rows: Rows
    train: np.ndarray
    # The model learnt from the `train` rows, which are then not audited.
    fitted_here: bool
    # The audit of everyone together, and the segments with a gap of their own that exceeds its limit.
    audit: Audit
    failing_segments: tuple[str, ...]
    params: Params
    model: Model | None
    threshold: float
    # `draw` samples the audited rows again at another size, and `data` gives the path for a private file.
    draw: Callable[[int], Rows]
    data: Callable[[str], Path]
    training_data: Rows | None = None
    # A model that did not make the logged decisions is left out, and `agreement.fault` says why.
    agreement: Agreement = field(default_factory=Agreement)
    not_tried: dict[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Sample({len(self.rows):,} rows, of which {(~self.train).sum():,} are held out)"

    @cached_property
    def training(self) -> Rows:
        return subset(self.rows, self.train)

    @cached_property
    def held_out(self) -> Rows:
        return subset(self.rows, ~self.train)

    @property
    def audited(self) -> Rows:
        return self.held_out if self.fitted_here else self.rows

    @cached_property
    def scored(self) -> Rows | None:
        """The audited rows that have a score: the table's, or else the model's for decisions in the table."""
        rows = self.audited
        if not rows.has("score"):
            if self.model is None or len(np.unique(score := self.model.score(rows.stored))) <= 2:
                return None
            counts = replace(rows.counts, reversed_score=self.model.negated)
            rows = replace(rows, counts=counts.with_facts(score=score))
        return subset(rows, np.isfinite(rows.fact("score"))) or None

    @property
    def inputs(self) -> list[str]:
        """The columns that the model sees."""
        return list(self.model.inputs if self.model else self.params.features)

    @property
    def features(self) -> list[str]:
        """The inputs that are not protected attributes."""
        return unprotected(self.inputs, self.params)

    @property
    def recorded(self) -> list[str]:
        """The attributes that each row has. Nobody is put in a group on the strength of a probability."""
        return [name for name in self.params.groups if name not in self.rows.counts.chances]

    def column_of(self, attribute: str) -> str | None:
        """The model's input that is this attribute, if it takes it."""
        return next((name for name in self.inputs if fold(name) == fold(attribute)), None)

    def permitted(self, attribute: str) -> str | None:
        """The params' reason why a decision may use this attribute, if they give one."""
        return setting_for(attribute, self.params.permitted)

    @cached_property
    def truth(self) -> str | None:
        """The outcome, or else the label, unless it is missing wherever a decision was negative."""
        known = (name for name in ("outcome", "label") if (answers(self.rows, name) != NOT_RECORDED).any())
        return next((name for name in known if not missing_follows_decision(self.rows.counts, name)), None)

    @property
    def decides(self) -> bool:
        """Whether `decide` can turn the model's answer into the audited decision."""
        measured = self.params.measured
        has_threshold = self.params.threshold is not None or LIST_THRESHOLD in self.rows.stored
        return measured.binary and (has_threshold or not measured.has_mean)

    def decide(self, stored: pd.DataFrame) -> np.ndarray:
        """The model's decisions on these rows, made as the audited ones were. True is positive."""
        assert self.model is not None
        if LIST_THRESHOLD in stored:
            # The row that set the threshold must reach it again, whatever the last bits of its score.
            return self.model.score(stored) >= stored[LIST_THRESHOLD].to_numpy() - 1e-9
        return self.model.decide(stored, self.threshold)

    def favourable(self, positive: np.ndarray) -> np.ndarray:
        return positive == self.params.measured.favourable

    def matters(self, gap: float, rate: float) -> bool:
        """Whether a gap reaches the limit for a pattern, or a tenth of the positive `rate`."""
        return abs(gap) >= min(self.params.limits.pattern, A_TENTH * rate)

    def large_groups(self, group: np.ndarray) -> list[str]:
        """The disclosed groups that have `min_count` of these rows, largest first."""
        sizes = largest_first(pd.Series(group))
        large = sizes.index[sizes >= self.params.min_count]
        return [str(name) for name in large if name not in self.rows.counts.non_answers]

    def pairs_of(self, attribute: str, rows: Rows) -> list[Pair]:
        """Each large group with its reference, or with the largest group if the reference is small."""
        names, reference = self.large_groups(rows.group(attribute)), self.audit.references.get(attribute)
        reference = reference if reference in names else next(iter(names), "")
        return [Pair(attribute, name, str(reference)) for name in names if name != reference]

    def pairs(self, rows: Rows) -> list[Pair]:
        return [pair for attribute in self.params.groups for pair in self.pairs_of(attribute, rows)]

    @contextmanager
    def attempt(self, check: str) -> Iterator[None]:
        """NotTried ends the block, and the report lists `check` with the reason."""
        try:
            yield
        except NotTried as reason:
            self.not_tried[check] = str(reason)

    def shareable(self, name: str, records: pd.DataFrame | Sequence[dict[str, Any]] = ()) -> pd.DataFrame:
        """The records as the table that `audit_lib.tables` declares, with its small counts hidden."""
        table = pd.DataFrame(records)
        table = table.reindex(columns=COLUMNS[name]) if len(table) else table
        if TABLES[name].privacy.about == "nobody":
            return named(declared(table), name)
        return protect(name, table, self.audit.all_rates, self.params)


def subset(rows: Rows, chosen: np.ndarray) -> Rows:
    return rows.take(np.flatnonzero(chosen))


def answers(rows: Rows, truth: str | None) -> np.ndarray:
    """Each row's label or outcome, which is missing throughout if the rows have none."""
    return rows.fact(truth) if truth and rows.has(truth) else np.full(len(rows), NOT_RECORDED)


def learnable(rows: Rows, truth: str) -> Rows:
    """The rows where the label, outcome or number is known. Raises NotTried if too few are."""
    if truth in NUMBERS:
        if (known := np.isfinite(rows.fact(truth))).sum() < 2 * FEWEST_ROWS:
            raise NotTried(f"It needs {2 * FEWEST_ROWS} training rows with a number to learn.")
        return subset(rows, known)
    known = answers(rows, truth)
    if min((known == 0).sum(), (known == 1).sum()) < FEWEST_ROWS:
        raise NotTried(
            f"It needs training rows with a known {truth}, {FEWEST_ROWS} positive and as many negative."
        )
    return subset(rows, known != NOT_RECORDED)


def largest_first(values: pd.Series) -> pd.Series:
    """The count of each value, with ties in the order of the values."""
    return values.value_counts().sort_index().sort_values(ascending=False, kind="stable")


def corrected(p_values: pd.Series) -> np.ndarray:
    """Holm's correction within one check, times the number of checks."""
    return bonferroni(weighted_holm(p_values), len(CHECKS))


def most_significant_first(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values("p_value", kind="stable", ignore_index=True)
