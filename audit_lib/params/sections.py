"""The nested blocks of a params file, and the keys of records, the gate and publishing.

The incident webhook's address is not among them: it is often a secret, and params are shared with each run.
"""

from datetime import date
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from audit_lib.params.types import (
    CommaSeparated,
    Lower,
    Mechanism,
    Names,
    Pairs,
    Section,
    Severity,
    Share,
    Text,
    is_true,
)
from audit_lib.text import fold, tidy

PARITY_LIMITS = {"selection_rate": "statistical_parity", "tpr": "equalised_odds", "fpr": "equalised_odds"}


class Synthetic(Section):
    rows: int = Field(5000, ge=200, le=50_000_000, description="Applicants to draw.")
    seed: int = Field(42, ge=0, lt=2**32, description="Seed of the draws, and the default for `seed`.")
    label_bias: float = Field(0.55, description="Log-odds added to M's past approvals.")
    proxy_shift: float = Field(1.1, description="Standard deviations by which F's postcode band is higher.")
    direct_use: float = Field(0, description="Log-odds that the model itself adds for M.")
    group_threshold: float = Field(0, ge=-1, le=1, description="Added to F's threshold, outside the model.")
    ranking_noise: Share = Field(0, description="Share of F whose credit score is another applicant's.")
    missingness: float = Field(
        0, ge=0, le=0.9, description="Added to F's chance of a missing optional field."
    )


class Limits(Section):
    impact_warning: Share = Field(0.8, description="An impact ratio under this warns.")
    impact_critical: Share = Field(0.6, description="An impact ratio under this is critical.")
    harm_ratio: float = Field(1.25, ge=1, description="Largest ratio of the rates of unfavourable decisions.")
    rare_harm_ratio: float = Field(
        2, ge=1, description="Largest ratio of wrongful decisions, or of a harm in a metric of your own."
    )
    statistical_parity: Share = Field(
        0.1, description="Largest highest-minus-lowest selection rate. If it is left out, the target applies."
    )
    equalised_odds: Share = Field(
        0.1, description="Largest highest-minus-lowest TPR or FPR. If it is left out, the targets apply."
    )
    twin_flips: Share = Field(
        0.05,
        description="Matched pairs pass once their net share of changed decisions is shown to be under this.",
    )
    twin_shift: float = Field(
        0.2, ge=0, description="Largest shift in score within matched pairs, in standard deviations."
    )
    proxy_clean: Share = Field(0.55, description="A probe AUC under this is clean.")
    proxy_present: Share = Field(0.85, description="Over this, the attribute is effectively present.")
    proxy_drives: Share = Field(0.02, description="Move in the selection gap at which a proxy drives.")
    pattern: Share = Field(0.02, description="Smallest AUC, calibration or missing-value gap that is named.")
    performance_loss: Share = Field(
        0.01,
        description="Largest loss of AUC in a repair that works, or largest rise in error, as a share.",
    )

    @property
    def parity_metrics(self) -> list[str]:
        """The metrics on which the user set a parity limit."""
        return [metric for metric in PARITY_LIMITS if self.parity(metric) is not None]

    def parity(self, metric: str) -> float | None:
        """The limit that the user set on a metric's highest minus its lowest rate, if any."""
        key = PARITY_LIMITS.get(metric)
        return getattr(self, key) if key in self.model_fields_set else None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.impact_critical > self.impact_warning:
            raise ValueError("impact_critical must not be above impact_warning")
        return self


class Endpoint(Section):
    batch_rows: int = Field(1000, ge=1, description="Rows in one request.")
    timeout: float = Field(30, gt=0, description="Seconds to wait for an answer.")
    retries: int = Field(3, ge=0, le=10, description="Further tries after a time-out or a busy answer.")


class Nouns(Section):
    people: Text = Field("people", description="Those decided on, in the plural: `applicants`.")
    positive: Text = Field("", description='Completes "they were …" for a positive decision: `approved`.')
    negative: Text = Field("", description="The same for a negative decision: `declined`.")
    label_positive: Text = Field("", description='Completes "those who …" for a positive label: `repaid`.')
    label_negative: Text = Field("", description="The same for a negative label: `defaulted`.")
    outcome_positive: Text = Field("", description="The same for a positive trusted outcome.")
    outcome_negative: Text = Field("", description="The same for a negative trusted outcome.")
    unit: Text = Field("", description="The unit of an amount, in the plural: `euros`.")


class Owners(Section):
    model: Text = Field("Model owner", description="Acts on gaps, proxies, thresholds and direct use.")
    data: Text = Field("Data owner", description="Acts on labels, missing values and small groups.")


class Deadlines(Section):
    critical: int = Field(7, ge=0, le=3650, description="Days to act on a critical finding.")
    high: int = Field(30, ge=0, le=3650, description="Days to act on a high finding.")
    medium: int = Field(90, ge=0, le=3650, description="Days to act on a medium finding.")
    low: int = Field(180, ge=0, le=3650, description="Days to act on a low finding.")


class AnalystFinding(Section):
    title: Text = Field(description="One line.")
    claim: Text = Field(description="What the analyst found.")
    severity: Annotated[Severity, Lower] = Field("medium", description="Counts towards the verdict.")
    attribute: Text = Field("", description="The attribute concerned.")
    group: Text = Field("", description="The group concerned.")
    magnitude: Text = Field("", description="How many people, on what assumption.")
    mechanisms: Annotated[list[Mechanism], CommaSeparated] = Field(["undetermined"], description="Causes.")
    rejected: Text = Field("", description="An alternative that was tested.")
    action: Text = Field("", description="What to do.")
    owner: Text = Field("", description="Default: `owners.model`.")
    due: date | None = Field(None, description="Default: from `deadlines`.")


class Grounds(Section):
    reason: Text = Field(default="", description="Why this value was chosen.")
    source: Text = Field(
        default="", description="Its source level, such as law, standard or your own policy."
    )

    @model_validator(mode="before")
    @classmethod
    def _reason_alone(cls, given: Any) -> Any:
        return {"reason": given} if isinstance(given, str) else given


class Conditions(Section):
    necessity: Text = Field(default="", description="(a) Why other data, even synthetic, would not do.")
    reuse: Text = Field(default="", description="(b) What limits its reuse, and how it is pseudonymised.")
    access: Text = Field(default="", description="(c) Who has access, and how that is controlled.")
    transfer: Text = Field(default="", description="(d) What keeps it from other parties.")
    deletion: Text = Field(default="", description="(e) When it is deleted.")
    record: Text = Field(default="", description="(f) Where the record of processing gives the reasons.")


class Remedy(Section):
    action: Text = Field(default="", description="What will close the gap. Default: collect what is lacking.")
    owner: Text = Field(default="", description="Default: `owners.data`.")
    due: date | None = Field(default=None, description="Default: from `deadlines`.")


class Justifications(Section):
    PER_ATTRIBUTE: ClassVar = ("subgroups", "special_categories", "population_shares")

    intended_purpose: Text = Field(default="", description="What the system is for.")
    subgroups: dict[Text, Text] = Field(default={}, description="Per attribute, why it is coded as it is.")
    metrics: dict[Text, Text] = Field(default={}, description="Per metric, why it is judged or set aside.")
    targets: dict[Text, Grounds] = Field(
        default={}, description="Per metric, its target's `reason` and `source`."
    )
    min_count: Grounds = Field(default_factory=Grounds, description="The minimum's `reason` and `source`.")
    special_categories: dict[Text, Text] = Field(
        default={}, description="Per special-category attribute, counsel's basis for processing it."
    )
    conditions: Conditions = Field(
        default_factory=Conditions, description="How each condition of Art. 4a is met."
    )
    limits: dict[Text, Grounds] = Field(
        default={}, description="Per key of `limits`, its `reason` and `source`."
    )
    population: Text = Field(default="", description="Whom the system is meant for, and the shares' source.")
    population_shares: dict[Text, Annotated[dict[Text, Annotated[float, Field(ge=0)]], Pairs]] = Field(
        default={}, description="Per attribute, each group's share or number in that population."
    )
    feedback_loops: Text = Field(
        default="",
        description="Whether outputs shape later inputs or training data, and what you do about it.",
    )
    data_gaps: dict[Text, Remedy] = Field(
        default={}, description="Per attribute, or kind that you lack, an `action`, `owner` and `due` date."
    )


class Provider(Section):
    name: Text = Field(default="", description="The provider of the system.")
    address: Text = Field(default="", description="Its address.")
    system: Text = Field(default="", description="The system's name. Default: `title`.")
    author: Text = Field(default="", description="Who prepared the audit and its records.")
    approved_by: Text = Field(default="", description="Who approved them.")
    approved_on: date | None = Field(default=None, description="When.")


class Publication(Section):
    employer: Text = Field(default="", description="The employer or employment agency.")
    tool: Text = Field(default="", description="The tool's name. Default: `title`.")
    vendor: Text = Field(default="", description="Who made the tool.")
    data_period: Text = Field(default="", description="The dates that the data covers.")
    audit_date: date | None = Field(
        default=None, description="The date of the audit. Default: the day of the run."
    )
    distribution_date: date | None = Field(
        default=None, description="The date on which the tool was first used."
    )
    data_source: Text = Field(default="", description="Where the data came from, and what it covers.")
    auditor: Text = Field(default="", description="The independent auditor.")
    exclude_small: Text = Field(
        default="", description="Your reason for leaving small categories out of the ratios."
    )


class Waiver(Section):
    finding: Text = Field(description="The id of the accepted finding, such as `gap-race`.")
    reason: Text = Field(description="Why it is accepted.")
    expires: date = Field(description="The last day on which the waiver holds.")
    approver: Text = Field(default="", description="Who approved it. The report says so if nobody is named.")

    @model_validator(mode="after")
    def _has_a_reason(self) -> "Waiver":
        if not tidy(self.reason):
            raise ValueError(f"the waiver of {self.finding!r} has an empty reason; say why it is accepted")
        return self


class FrameworkKeys(Section):
    frameworks: Names = Field(
        default=[],
        description="Records to add: `eu_ai_act`, `nyc_ll144`, `eu_pay_transparency`, `uk_gender_pay_gap` "
        "or your own YAML file.",
    )
    attribute_kinds: dict[Text, Annotated[Text, Lower]] = Field(
        default={},
        description="Per attribute, its kind (`sex`, `race`, `age`…), where its name does not say.",
    )
    coverage: dict[Annotated[Text, Lower], Names] = Field(
        default={},
        description="Per kind of attribute, the frameworks that want it. Replaces that kind's default.",
    )
    justifications: Justifications = Field(
        default_factory=Justifications, description="Your reasons. One left out is shown as missing."
    )
    publication: Publication = Field(
        default_factory=Publication, description="What a summary for publication states."
    )
    provider: Provider = Field(default_factory=Provider, description="Whose records these are.")
    waivers: list[Waiver] = Field(default=[], description="Accepted findings, which do not fail `--gate`.")

    @model_validator(mode="before")
    @classmethod
    def _scores_alone_decide_nothing(cls, given: Any) -> Any:
        """Under Local Law 144 the median stands in for a threshold, so the report must not say hired."""
        if not (isinstance(given, dict) and given.get("score") and isinstance(given.get("nouns", {}), dict)):
            return given
        deciding = ("decision", "stages", "list_id", "threshold", "top_k", "top_share")
        is_decided = any(given.get(key) not in (None, []) for key in deciding)
        if is_decided or "nyc_ll144" not in fold(str(given.get("frameworks"))):
            return given
        above, below = ("at or above", "below") if is_true(given.get("adverse")) else ("above", "at or below")
        nouns = {"positive": f"scored {above} the median", "negative": f"scored {below} the median"}
        return given | {"nouns": given.get("nouns", {}) | nouns}


class PublishingKeys(Section):
    model_card: Text | None = Field(
        None, description="A Markdown model card whose fairness section each run updates."
    )
