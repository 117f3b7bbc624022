"""A model that takes a protected attribute."""

from types import SimpleNamespace
from typing import Any

import pandas as pd

from audit_lib.diagnose.diagnosis import rows_of
from audit_lib.findings import means
from audit_lib.findings.context import MECHANISMS_NOTEBOOK, Context
from audit_lib.findings.record import Finding, evidence
from audit_lib.findings.words import upper_first
from audit_lib.measure.wording import amounts
from audit_lib.text import full_stop, percent, sentences

_COMMON: dict[str, Any] = {
    "kind": "direct_use",
    "evidence": evidence(MECHANISMS_NOTEBOOK, "direct-use", "direct_use"),
}


def direct_use_findings(context: Context) -> list[Finding]:
    """An input that is never seen to change a decision is no finding."""
    taken = rows_of(context.diagnosis.direct_use, takes=True)
    untested = [row for row in taken if not row.found and pd.isna(row.share)]
    return [
        *(_flips(context, row) for row in taken if row.found),
        *(_untested(context, row) for row in untested),
    ]


def _flips(context: Context, row: Any) -> Finding:
    permitted, named = isinstance(row.permitted, str), isinstance(row.group, str)
    words, attribute = context.words, context.words.attribute(row.attribute)
    changed = {"amount": words.amount, "tiers": "the tier", "classes": "the class"}.get(context.params.kind)
    if context.params.kind == "ranking" and not getattr(row, "decided", True):
        changed = "the score that sets the ranking"
    share = words.share("decisions that change", row.share)
    interval = words.cite("its 95% interval", f"{percent(row.low)} to {percent(row.high)}")
    gist = f"Changing only {attribute} changes {changed or 'the decision'} for {share} of {words.people}."
    if named:
        who, other = words.pair(row)
        gist += f" {upper_first(who.do('lose'))} most, and would do better if treated like {other}."
    if pd.notna(getattr(row, "change", None)):
        change = words.cite("the average change", amounts(abs(row.change))[0])
        gist += f" For them it {'adds' if row.change > 0 else 'takes off'} {change} on average."
        size = _in_amount(context, row)
    else:
        what = f"get {'a score' if 'score' in (changed or '') else 'a decision'} that depends on {attribute}"
        size = context.sized(row, what, (row.share, row.low, row.high), share=1, among="")
    return context.finding(
        row,
        f"the model decides by {attribute} itself{', as permitted' if permitted else ''}",
        sentences(
            gist, f"That is permitted, with the reason: {full_stop(row.permitted)}" if permitted else ""
        ),
        f"The share’s 95% interval is {interval}.",
        **_COMMON,
        row=[row.attribute],
        severity="low" if permitted else "critical",
        mechanisms=["direct_use"],
        cause=f"One of the model’s inputs is {attribute}.",
        rejected=f"Other inputs cannot explain it: all were held fixed, and {share} still changed.",
        action=(
            "Confirm that the reason still holds and is lawful."
            if permitted
            else f"Remove {attribute} from the inputs, retrain, and audit again for stand-ins."
        ),
        **size,
    )


def _in_amount(context: Context, row: Any) -> dict[str, Any]:
    """What the attribute alone costs the group that loses most, added up."""
    sign = 1 if context.params.adverse else -1
    low, high = sorted(sign * end for end in (row.change_low, row.change_high))
    names = {name: getattr(row, name) for name in ("attribute", "group", "reference")}
    cost = SimpleNamespace(**names, metric="mean", gap=sign * row.change, gap_low=low, gap_high=high)
    return means.sized(context, cost, context.share_of(row.attribute, row.group))


def _untested(context: Context, row: Any) -> Finding:
    attribute = context.words.attribute(row.attribute)
    why, action = "Only its decisions were given", "Give the model itself under “model”"
    if context.params.model:
        why, action = "We could not reproduce the decisions with it", "Give the model that made them"
    return context.finding(
        row,
        f"the model takes {attribute} as an input, and its effect was not tested",
        f"One of the model’s inputs is {attribute}. {why}, so we could not change that input to see which "
        "flip.",
        **_COMMON,
        row=[row.attribute],
        severity="low" if isinstance(row.permitted, str) else "medium",
        cause="Undetermined until the model can be called.",
        magnitude="Unknown: any number of decisions could depend on it.",
        rejected="That the model ignores the attribute could be neither confirmed nor ruled out.",
        action=f"{action}, and run the audit again.",
    )
