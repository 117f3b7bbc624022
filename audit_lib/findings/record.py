"""A finding, and the conclusion that a list of them comes to."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import date, timedelta
from typing import Any, Self

from audit_lib.errors import InputError, did_you_mean
from audit_lib.findings.figures import HOLD, LAST_STEPS
from audit_lib.measure.verdicts import DO_NOT_DEPLOY, FAILING
from audit_lib.params.schema import Params
from audit_lib.params.sections import AnalystFinding
from audit_lib.params.validation import validated
from audit_lib.text import fold, full_stop, listed, sentences

SEVERITIES = ("critical", "high", "medium", "low")
_CHAIN = ("label", "biased_feature", "direct_use", "proxy", "threshold", "gap")
_ABOUT_DATA = ("label", "non_answer", "left_out")
_DATA_MECHANISMS = {"label_bias", "selective_labels", "missingness", "representation"}


@dataclass(frozen=True, kw_only=True)
class Finding:
    """All text is plain text. `evidence` holds paths within the run folder.

    `id` is the same from run to run, so that a waiver or a note can name it. `gist` opens `claim`, in plain
    words. `echoes` are related results with the same cause. `people` has the `value`, `low` and `high` behind
    `magnitude`. `action` holds the `steps`, one thing to do each, and the `advice` to adopt a repair that
    fixes it. `features` are the inputs at fault, worst first. `covers` are other attributes that it accounts
    for, and it answers to their `former_ids` too. `told_ids` are lesser findings reported under it: their
    notes are shown here, but a waiver of one does not waive it. `figures` names each figure in its text, and
    `row` holds the cells that tell its row from the others in its first evidence cell.
    """

    id: str = ""
    title: str
    severity: str
    attribute: str = ""
    group: str = ""
    claim: str
    magnitude: str = ""
    evidence: list[str] = field(default_factory=list)
    mechanisms: list[str] = field(default_factory=lambda: ["undetermined"])
    rejected: str = ""
    action: str = ""
    owner: str = ""
    due: str = ""
    kind: str
    reference: str = ""
    metric: str = ""
    truth: str = "label"
    segment: str = ""
    level: str = ""
    cause: str = ""
    people: dict[str, Any] | None = None
    echoes: list[str] = field(default_factory=list)
    source: str = "workbook"
    note: str = ""
    gist: str = ""
    steps: list[str] = field(default_factory=list)
    advice: str = ""
    features: list[str] = field(default_factory=list)
    covers: list[str] = field(default_factory=list)
    former_ids: list[str] = field(default_factory=list)
    told_ids: list[str] = field(default_factory=list)
    figures: list[list[str]] = field(default_factory=list)
    row: list[str] = field(default_factory=list)

    @property
    def ids(self) -> list[str]:
        return [self.id, *self.former_ids]

    @property
    def noted_ids(self) -> list[str]:
        return [*self.ids, *self.told_ids]

    @property
    def to_do(self) -> list[str]:
        """Its steps, and then the advice if no step holds it."""
        steps = self.steps or list(filter(None, [self.action]))
        return [*steps, self.advice] if self.advice not in " ".join(steps) else steps


@dataclass(frozen=True)
class Action:
    """One thing to do, with the numbers of the findings that call for it."""

    text: str
    owner: str
    due: str
    findings: list[int]

    @property
    def when(self) -> str:
        return "at once" if self.text == HOLD else f"by {self.due}"


def actions(findings: Sequence[Finding]) -> list[Action]:
    """The one plan: to hold deployment, and then each finding's steps and repair in turn, each listed once.

    A step has its earliest date, and belongs to the first finding's owner and to any analyst's.
    """
    steps = [step for one in findings for step in one.to_do]
    plan = []
    for step in sorted(dict.fromkeys(steps), key=lambda step: (step != HOLD, step in LAST_STEPS.values())):
        calling = {number: one for number, one in enumerate(findings, 1) if step in one.to_do}
        # Holding deployment is for the model's owner, whichever finding comes first.
        is_last = step in LAST_STEPS.values()
        first, *rest = sorted(calling.values(), key=lambda one: is_last and one.kind in _ABOUT_DATA)
        owners = dict.fromkeys([first.owner, *(one.owner for one in rest if one.source == "analyst")])
        plan.append(Action(step, listed(owners), min(one.due for one in calling.values()), list(calling)))
    return plan


@dataclass(frozen=True)
class Conclusion:
    """What `findings.json` holds. `affected` is one line on how many people.

    `reasons` has each single attribute, with what holds it back where its verdict is "cannot say", and
    `names` has its words. `paragraphs` are the `summary` as a page sets it, under the verdict.
    """

    verdict: str
    summary: str
    findings: list[Finding]
    verdicts: dict[str, str] = field(default_factory=dict)
    affected: str = ""
    reasons: dict[str, str] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    paragraphs: list[str] = field(default_factory=list)
    deployed: bool = True

    @property
    def headline(self) -> str:
        return self.words_for(self.verdict)

    def words_for(self, verdict: str) -> str:
        """Where nothing is `deployed`, as with a payroll, there is nothing to hold back."""
        is_recorded = verdict == DO_NOT_DEPLOY and not self.deployed
        return "Action needed" if is_recorded else verdict.replace("_", " ").capitalize()

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        known = {one.name for one in fields(Finding)}
        findings = [Finding(**{key: one[key] for key in known & set(one)}) for one in stored["findings"]]
        given = {one.name: stored[one.name] for one in fields(cls) if one.name in stored}
        return replace(cls(**given), findings=findings)


def evidence(notebook: str, cell: str, *tables: str) -> list[str]:
    """Links to a cell of an executed notebook and to metrics files."""
    return [f"notebooks/{notebook}.html#cell-id={cell}", *(f"metrics/{table}.csv" for table in tables)]


def analyst_finding(**keys: Any) -> Finding:
    """Write a finding of your own. A critical or high one fails the audit.

    Parameters
    ----------
    **keys
        Those of `findings:` in a params file: `title` and `claim`, and optionally `severity`, `attribute`,
        `group`, `magnitude`, `mechanisms`, `rejected`, `action`, `owner` and `due`.

    Returns
    -------
    Finding
        The report marks it as the analyst's.

    Examples
    --------
    >>> own = [wb.analyst_finding(title="Appeals are not logged", claim="None was found.")]
    """
    given = validated(AnalystFinding, keys, where="analyst_finding")
    return Finding(
        **given.model_dump(exclude={"due"}), due=str(given.due or ""), kind="analyst", source="analyst"
    )


def with_cause(gap: Finding, cause: Finding) -> Finding:
    """The finding with an analyst's cause, if it is a gap against the same group."""
    same = all(fold(getattr(gap, key)) == fold(getattr(cause, key)) for key in ("attribute", "group"))
    if not (same and gap.kind in ("gap", "adjusted")):
        return gap
    unexplained = gap.mechanisms == ["undetermined"]
    said = f"The analyst’s own test names {'this' if unexplained else 'a further'} cause: {cause.title}"
    named = [name for name in (*gap.mechanisms, *cause.mechanisms) if name != "undetermined"]
    replaced = unexplained and cause.action and not gap.advice
    steps = [cause.action, *gap.steps[1:]] if replaced else gap.steps
    return replace(
        gap,
        cause=sentences(full_stop(said), gap.cause.replace("No test ", "No built-in test ")),
        mechanisms=list(dict.fromkeys(named)) or gap.mechanisms,
        steps=steps,
        action=sentences(*steps) if replaced else gap.action,
        evidence=[*gap.evidence, *cause.evidence],
    )


def id_of(kind: str, attribute: str) -> str:
    return re.sub(r"\W+", "-", f"{kind} {attribute}".casefold()).strip("-")


def finalised(
    findings: Iterable[Finding], params: Params, today: date, due_dates: Mapping[str, str] | None = None
) -> list[Finding]:
    """Add the params' own findings and notes, give each an id, owner and date, and put the worst first.

    `due_dates` are those that earlier runs gave, by id. A rerun never puts one back.
    """
    own = [analyst_finding(**one.model_dump()) for one in params.findings]
    done: dict[str, Finding] = {}
    for finding in [*findings, *own]:
        stem = finding.id or id_of(finding.kind, finding.attribute)
        name = next(
            name for n in range(1, len(done) + 2) if (name := stem if n == 1 else f"{stem}-{n}") not in done
        )
        about_data = finding.kind in _ABOUT_DATA or (
            finding.kind != "gap" and _DATA_MECHANISMS.issuperset(finding.mechanisms)
        )
        dates = [str(today + timedelta(days=getattr(params.deadlines, finding.severity)))]
        dates += [due for key, due in (due_dates or {}).items() if key in (name, *finding.former_ids)]
        done[name] = replace(
            finding,
            id=name,
            owner=finding.owner or (params.owners.data if about_data else params.decision_owner),
            due=finding.due or min(dates),
            note=sentences(
                *(params.annotations.get(one, "") for one in (name, *finding.former_ids, *finding.told_ids))
            )
            or finding.note,
        )
    return _worst_first([_soonest(one, done.values()) for one in done.values()])


def _soonest(finding: Finding, findings: Iterable[Finding]) -> Finding:
    """Findings with the same first step share its earliest date. An analyst's date stays as given."""
    if finding.source == "analyst" or not finding.to_do:
        return finding
    return replace(finding, due=min(one.due for one in findings if one.to_do[:1] == finding.to_do[:1]))


def _worst_first(findings: list[Finding]) -> list[Finding]:
    """An attribute's failing causes and its gap stay together, root first, at the place of the worst.

    Of equally severe findings, those on the present come before those on all periods together.
    """
    chained = [one for one in findings if one.kind in _CHAIN and one.severity in FAILING]

    def rank(finding: Finding) -> int:
        chain = [one for one in chained if one.attribute == finding.attribute] if finding in chained else []
        return min(SEVERITIES.index(one.severity) for one in (finding, *chain))

    return sorted(findings, key=lambda one: (rank(one), one.kind not in ("change", "latest")))


def annotate(findings: list[Finding], finding_id: str, note: str) -> list[Finding]:
    """Add your note to one of the findings.

    Parameters
    ----------
    findings : list of Finding
        What `find` gave.
    finding_id : str
        The finding's id, such as `gap-sex`.
    note : str
        The note.

    Returns
    -------
    list of Finding
        A new list.

    Examples
    --------
    >>> findings = wb.annotate(findings, "gap-sex", "A larger extract is on order.")
    """
    ids = [name for finding in findings for name in finding.noted_ids]
    if finding_id not in ids:
        raise InputError(f"annotate: there is no finding {finding_id!r}. {did_you_mean(finding_id, ids)}")
    return [
        replace(finding, note=note) if finding_id in finding.noted_ids else finding for finding in findings
    ]


def overall_verdicts(findings: Sequence[Finding], from_gaps: dict[str, str]) -> dict[str, str]:
    """Each attribute's verdict, once the findings that fail the audit have had their say."""
    failed = {one.attribute for one in findings if one.severity in FAILING}
    return {name: DO_NOT_DEPLOY if name in failed else said for name, said in from_gaps.items()}
