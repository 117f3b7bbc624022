"""`CheckParams`: the keys that read a table of decisions and judge it. The flags derive from these."""

import re
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, ValidationInfo, field_validator, model_validator

from audit_lib.metrics import AVERAGES, DEFAULT_PERCENT, DEFAULT_TARGETS, METRICS, Kind, Measured, measured_as
from audit_lib.params.kinds import THRESHOLD_KEYS, OwnMetric, check_kind, check_metrics, with_metrics
from audit_lib.params.sections import Limits
from audit_lib.params.types import (
    AmountLimit,
    ConditionList,
    Edges,
    Lower,
    Names,
    Pairs,
    Section,
    Target,
    Text,
    Values,
    amount_limit,
    names_in,
)
from audit_lib.text import fold

SYNTHETIC = "synthetic"
CLUSTER_SCHEMES = ("table", "hdfs", "s3a", "abfss", "gs", "dbfs")
MOST_ATTRIBUTES = 20
FEWEST_SHARED = 5
Period = Literal["day", "week", "month", "quarter", "year"]


def is_database(address: object) -> bool:
    """Whether it is a URL, and not that of a file or a cluster's storage."""
    scheme = isinstance(address, str) and re.match(r"([\w+]+)://", address)
    return bool(scheme and scheme[1].lower() not in ("file", "s3", "http", "https", *CLUSTER_SCHEMES))


class CheckParams(Section):
    """What it takes to turn a table of decisions into rates and gaps."""

    # Reading
    data: Text | None = Field(
        None,
        description="A path, glob, folder or URI (`file://`, `s3://`), a database's URL, or `synthetic`. "
        "For spans, a table of the documents' groups.",
    )
    table: Text | None = Field(None, description="The table or view to read, where `data` is a database.")
    query: Text | None = Field(None, description="Or: one SELECT statement.")
    spark: Text | None = Field(
        None,
        description="A Spark master or Spark Connect address (`sc://`) that reads and counts `data`, "
        "which may then be `table://NAME`.",
    )
    columns: Names = Field([], description="Column names, for a file with no header.")
    sheet: Text | None = Field(None, description="The Excel sheet to read.")
    delimiter: Text | None = Field(None, description="Field separator. Default: detected.")
    decimal: Literal[".", ","] | None = Field(None, description="Decimal mark. Default: detected.")
    encoding: Text | None = Field(None, description="Text encoding. Default: detected.")
    missing: Values = Field([], description="Values that mean missing in every column, such as `?`.")
    types: dict[
        Text, Annotated[Literal["text", "number", "accounting", "category", "boolean", "date"], Lower]
    ] = Field(
        {},
        description="Per column of a text file: `text`, `number`, `accounting` (numbers, with a dash for "
        "zero), `category`, `boolean` or `date`.",
    )
    filter: ConditionList = Field(
        [], description="Audit only rows that meet these: `age >= 18 and site == A`."
    )
    id: Text | None = Field(
        None,
        description="The record id column. It joins `log`; for spans, `data`. "
        "If ids repeat, it is the default for `cluster`.",
    )
    log: Text | None = Field(None, description="A file of decisions or scores to join on `id`.")
    count: Text | None = Field(None, description="Column that says how many people a row stands for.")
    selected: Text | None = Field(
        None,
        description="With one row a group: the column with how many of `count` had the positive decision.",
    )
    cluster: Text | None = Field(
        None, description="The person's column, where people repeat; for spans, the fields to resample."
    )

    # Groups
    groups: Names = Field([], description="Protected attribute columns; for spans, further attributes.")
    bands: dict[Text, Edges] = Field(
        {}, description="Band edges for numeric attributes. An edge opens a band."
    )
    coding: dict[Text, dict[Text, Text]] = Field({}, description="Per attribute, a table from code to group.")
    estimated: Names = Field([], description="Attributes that are your estimate, not a record.")
    reference: dict[Text, Text] = Field(
        {}, description="Reference group per attribute. Default: the largest."
    )
    non_answers: Values = Field(
        [], description='Group values that mean "did not say", beside those known by their wording.'
    )
    real_groups: Values = Field([], description="Values that are real groups, whatever their wording.")
    intersectional: bool = Field(True, description="Also audit every pair of attributes.")
    strata: Names = Field([], description="Legitimate factors to compare within.")
    controls: Names = Field([], description="Legitimate factors, numeric or not, to adjust a gap for.")

    # Decisions and labels
    decision: Text | None = Field(None, description="The decision column.")
    decision_positive: Values = Field([], description="Its positive values. 1, true and yes need no saying.")
    score: Text | None = Field(None, description="The score column.")
    threshold: float | None = Field(
        None, description="Positive where score ≥ threshold. A model's default: its own `predict`, else 0.5."
    )
    top_k: int | None = Field(None, ge=1, description="Or: the k highest scores, and all tied with the last.")
    top_share: float | None = Field(
        None, gt=0, le=1, description="Or: this share, rounded up, with its ties."
    )
    label: Text | None = Field(None, description="What the model is judged against.")
    label_positive: Values = Field([], description="Its positive values.")
    outcome: Text | None = Field(
        None, description="A trusted outcome, where the label records past decisions."
    )
    outcome_positive: Values = Field([], description="Its positive values.")
    adverse: bool = Field(False, description="A positive decision harms the person.")

    # Judging
    metrics: Names = Field(
        ["selection_rate", "tpr", "fpr"],
        min_length=1,
        description="The metrics that are judged. Amounts, classes and rankings default to their own.",
    )
    targets: dict[Text, Target] = Field(
        {},
        description="Largest acceptable gap per metric, which is then judged. A mean takes `5%`, `0.2 sd` or "
        "`2000 units`. Default: 0.10 for a rate, both `0.2 sd` and `5%` for the mean of an amount, "
        "`0.2 sd` for other means, and a ratio of 1.25 for errors.",
    )
    limits: Limits = Field(default_factory=Limits, description="Limits for ratios, parity and mechanisms.")
    min_count: int = Field(30, ge=1, description="Smallest denominator that supports a claim.")
    hide_counts_under: int = Field(
        0,
        ge=0,
        description="Hide smaller counts in all that is shared. 0 shows everything. "
        "Default: hide only the results of groups of fewer than five people.",
    )
    gate_on: Annotated[Literal["significant", "breach", "unsettled"], Lower] = Field(
        "significant",
        description=(
            "What fails `--gate`: a significant gap over its limit, any gap over its limit, or "
            "anything short of a pass."
        ),
    )

    # Decisions that are no plain yes or no
    amount: Text | None = Field(
        None,
        description="A number that the model gives, such as a price. Higher is better unless `adverse`. "
        "With `model`, it may be a new name.",
    )
    actual: Text | None = Field(None, description="The amount's true value.")
    variable_pay: Text | None = Field(
        None, description="Bonuses and other variable pay, for the pay records. `amount` is then basic pay."
    )
    hours: Text | None = Field(
        None,
        description="Paid hours in the same period, for hourly figures of pay. It joins `controls`.",
    )
    tiers: Values = Field([], description="The values of `decision`, from least to most favourable.")
    multiclass: bool = Field(False, description="Decision and label are classes with no order.")
    rank: Text | None = Field(None, description="A position in a list, with 1 the best.")
    list_id: Text | None = Field(
        None, description="The list that a row is in. Scores are ranked, and `top_k` applies, within it."
    )
    weight: Text | None = Field(None, description="A sampling weight. It never adds people.")
    probabilities: dict[Text, Annotated[dict[Text, Text], Pairs, Field(min_length=2)]] = Field(
        {},
        description="Per attribute, per group, the column with the chance of being in it. "
        "As a flag: `race=White:p_white,Black:p_black`.",
    )
    own_metrics: dict[Text, Annotated[OwnMetric, Pairs]] = Field(
        {}, description="Metrics of your own, by name. Each is judged once `metrics` names it."
    )

    # Segments, stages, periods and matched pairs
    by: Names = Field([], description="Columns whose values are each audited alone, as well as together.")
    stages: Names = Field(
        [], description="Decision columns in order, each missing for those who did not reach it."
    )
    time: Text | None = Field(None, description="A date column. Each gap is then measured by `period`.")
    period: Annotated[Period, Lower] = Field(
        "month", description="`day`, `week`, `month`, `quarter` or `year`."
    )
    day_first: bool | None = Field(
        None, description="Whether 03/04/2025 is in April. Needed only where the dates do not tell."
    )
    twins: Text | None = Field(
        None,
        description="The column that names a set of records made to differ only in the attribute. "
        "It is the default for `cluster`.",
    )

    @property
    def kind(self) -> Kind:
        if self.amount or self.actual:
            return "amount"
        if self.tiers or self.multiclass:
            return "tiers" if self.tiers else "classes"
        return "ranking" if self.rank or (self.list_id and (self.score or not self.decision)) else "decision"

    @property
    def has_threshold(self) -> bool:
        """Whether the params give a threshold, a top k or a top share."""
        return any(getattr(self, key) is not None for key in THRESHOLD_KEYS)

    @property
    def yes_or_no(self) -> bool:
        """Whether each person got one of two decisions, as in a ranking with `top_k`."""
        return self.kind == "decision" or (
            self.kind == "ranking" and bool(self.decision or self.has_threshold)
        )

    @property
    def measured(self) -> Measured:
        return measured_as(self.kind, binary=self.yes_or_no, adverse=self.adverse)

    def lower_is_worse(self, metric: str) -> bool:
        if metric in self.own_metrics:
            return self.own_metrics[metric].worse == "lower"
        return self.measured.lower_is_worse(METRICS[metric])

    def scale(self, metric: str) -> str:
        """Exposure barely falls down a long list, so it is judged as a ratio only where its target is one."""
        target = self.targets.get(metric, 0)
        as_ratio = metric == "exposure" and not isinstance(target, str) and target >= 0.5
        return "size" if as_ratio else METRICS[metric].scale

    def target(self, metric: str, scale: str | None = None) -> float:
        """The largest acceptable gap. A ratio is given as 1 or more, whether written 1.25, 0.8 or 0.25.

        For a mean, `amount_limits` has the whole rule, and this is only a guide in standard deviations.
        """
        scale = scale or self.scale(metric)
        size, unit = amount_limit(self.targets.get(metric, DEFAULT_TARGETS[scale]))
        if scale != "size" or size >= 1:
            return size if unit == "sd" else DEFAULT_TARGETS[scale]
        return 1 / size if size >= 0.5 else 1 + size

    def amount_limits(self, metric: str, *, never_negative: bool = True) -> list[AmountLimit]:
        """The limits on a gap in a mean, of which the strictest applies.

        With `controls` the adjusted mean decides for the median too, so it is held to the median's target.
        """
        stands_in = metric == "mean" and self.controls and "median" in self.targets
        inherited = [amount_limit(self.targets["median"])] if stands_in else []
        if metric in self.targets:
            return list(dict.fromkeys([amount_limit(self.targets[metric]), *inherited]))
        in_percent = [AmountLimit(DEFAULT_PERCENT, "%")] if metric in AVERAGES and never_negative else []
        return list(dict.fromkeys([AmountLimit(DEFAULT_TARGETS["amount"], "sd"), *in_percent, *inherited]))

    @property
    def judged(self) -> list[str]:
        """The metrics whose gaps are held to a target."""
        return self.metrics

    @property
    def judges_screen(self) -> bool:
        """Whether ratios of selection rates count towards the verdict."""
        return "selection_rate" in self.metrics

    @property
    def measures_median(self) -> bool:
        """The median slows the scan, so it is measured only where it is asked for."""
        return "median" in self.metrics

    @property
    def logged(self) -> bool:
        """Whether the table itself holds what was decided."""
        return bool(self.decision or self.score or self.amount or self.rank or self.stages)

    @property
    def fewest_shared(self) -> int:
        """The smallest group whose results are shared, unless `hide_counts_under` sets the rule."""
        return 0 if "hide_counts_under" in self.model_fields_set else FEWEST_SHARED

    @property
    def labelled_columns(self) -> list[str]:
        """The columns whose values are names, which `bands` and `coding` can change."""
        return [*self.groups, *self.strata, *self.by]

    @property
    def crossings(self) -> dict[str, tuple[str, str]]:
        """Each stage within each `by` column, by its name. So many counts could not all be hidden."""
        stages = [] if self.hide_counts_under else self.stages
        return {f"{by}+{stage}": (by, stage) for by in self.by for stage in stages}

    @property
    def swapped(self) -> bool:
        """Whether `swap` makes the matched pairs."""
        return bool(getattr(self, "swap", None))

    @model_validator(mode="before")
    @classmethod
    def _implied_keys(cls, given: Any) -> Any:
        """Fill in the keys whose default follows from another key."""
        if not isinstance(given, dict):
            return given
        if isinstance(hours := given.get("hours"), str) and hours:
            # Otherwise part-time work would read as unequal pay.
            held = names_in(given.get("controls"))
            given = given | {"controls": held + [hours] * (fold(hours) not in map(fold, held))}
        given = with_metrics(given, cls.model_fields["metrics"].default)
        # Reading splits each row of `selected` in two, and leaves a decision in that column.
        for key, default in (("decision", "selected"), ("cluster", "twins")):
            if given.get(default) and not given.get(key):
                given[key] = given[default]
        if isinstance(chances := given.get("probabilities"), dict):
            for key in ("groups", "estimated"):
                named = names_in(given.get(key))
                given[key] = named + [name for name in chances if fold(str(name)) not in map(fold, named)]
        return given

    @field_validator("groups", "strata", "controls")
    @classmethod
    def _few_and_distinct(cls, names: list[str], field: ValidationInfo) -> list[str]:
        if len(set(map(fold, names))) < len(names):
            raise ValueError("a column is named twice; name each once")
        if len(names) > MOST_ATTRIBUTES and field.field_name != "controls":
            raise ValueError(f"{len(names)} columns is over the limit of {MOST_ATTRIBUTES}; split the audit")
        return names

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except LookupError:
            raise ValueError(f"{name!r} is unknown. Try utf-8, cp1252 or shift_jis") from None
        return name

    @field_validator("data")
    @classmethod
    def _no_password(cls, address: str | None) -> str | None:
        if (
            address
            and is_database(address)
            and re.search(r"://[^/@]*:.*@|[?&]\w*(password|pwd)=", address, re.I)
        ):
            raise ValueError(
                "a run saves its params, so take the password out of the address, and give it to the driver "
                "in PGPASSWORD or ~/.pgpass"
            )
        return address

    @field_validator("spark")
    @classmethod
    def _no_secret(cls, address: str | None) -> str | None:
        if address and ";token=" in address.lower():
            raise ValueError(
                "a run saves its params, so put the token in SPARK_CONNECT_AUTHENTICATE_TOKEN instead"
            )
        return address

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        for check in (_check_decision, _check_columns, check_metrics, check_kind, _check_matched_pairs):
            check(self)
        return self


def _check_decision(params: CheckParams) -> None:
    """Only one key may say who was selected, and each key needs those that it builds on."""
    thresholds = [key for key in THRESHOLD_KEYS if getattr(params, key) is not None]
    if params.selected and (thresholds or params.decision_positive or params.decision != params.selected):
        raise ValueError(
            "selected says who was selected; leave out decision, decision_positive and any threshold"
        )
    if params.selected and fold(params.count or params.selected) == fold(params.selected):
        raise ValueError("selected needs count, another column that says how many people a row stands for")
    if len(thresholds) > 1:
        raise ValueError(f"give only one of {' and '.join(thresholds)}")
    if params.decision and thresholds:
        raise ValueError(f"give either decision or {thresholds[0]}: each says who was selected")
    if params.spark and params.data == SYNTHETIC:
        raise ValueError("synthetic data is drawn on this machine; leave out spark, or name a table")
    if params.table and params.query:
        raise ValueError("give either table or query: each says what to read")
    if (params.table or params.query) and params.data and (params.spark or not is_database(params.data)):
        raise ValueError(
            "table and query need data to be a database, such as sqlite:///file.db, and no spark"
        )
    if params.log and not params.id:
        raise ValueError("log needs id, the column that both files share; rows are never paired by position")
    for role in ("label", "outcome"):
        if getattr(params, f"{role}_positive") and not getattr(params, role):
            raise ValueError(f"{role}_positive needs {role}, the column that it describes")
    if len(params.stages) == 1:
        raise ValueError("stages needs two or more columns; give a single one as decision")
    if params.period != "month" and not params.time:
        raise ValueError("period needs time, the column of dates")


def _check_columns(params: CheckParams) -> None:
    """A column has one role, and a setting for an attribute names one."""
    groups = set(map(fold, params.groups))
    for key in ("bands", "coding", "reference", "estimated"):
        known = set(map(fold, params.labelled_columns)) if key in ("bands", "coding") else groups
        if stray := [name for name in getattr(params, key) if fold(name) not in known]:
            raise ValueError(f"{key} names {stray[0]!r}, which is not among groups {params.groups}")
    if both := set(map(fold, params.non_answers)) & set(map(fold, params.real_groups)):
        raise ValueError(f"{min(both)!r} is in both non_answers and real_groups; take it out of one")
    if params.decision and fold(params.decision) in map(fold, params.controls):
        raise ValueError(f"controls names {params.decision!r}, which is the decision itself; take it out")
    if groups & set(map(fold, params.strata)):
        raise ValueError("a column cannot be in both groups and strata; take it out of one")
    names = [*params.groups, *params.by, *params.stages, *filter(None, [params.time])]
    if twice := [name for at, name in enumerate(names) if fold(name) in map(fold, names[:at])]:
        raise ValueError(f"{twice[0]!r} is named twice among groups, by, stages and time; name it once")
    for name in params.probabilities:
        if fold(name) in map(fold, (*params.bands, *params.coding)):
            raise ValueError(f"probabilities names the groups of {name!r}; take it out of bands and coding")


def _check_matched_pairs(params: CheckParams) -> None:
    if not params.twins:
        return
    reasons = {
        "multiclass": "no class is better than another; give the order as tiers",
        "count": "it needs one row a record; leave out count",
        "probabilities": "the group in a matched pair is set, and not estimated; give it as a column",
        "gold": "it is for decisions, and not for spans",
    }
    for other, reason in reasons.items():
        if getattr(params, other, None):
            raise ValueError(f"{'swap' if params.swapped else 'twins'} cannot go with {other}: {reason}")
    if fold(params.twins) in map(fold, params.labelled_columns):
        raise ValueError(f"twins names {params.twins!r}, which is among groups, strata or by; name it once")


AnyParams = TypeVar("AnyParams", bound=CheckParams)
