"""Harm in a slice that the tables by group do not show."""

from typing import Any

from audit_lib.diagnose.diagnosis import rows_of
from audit_lib.findings.context import MECHANISMS_NOTEBOOK, Context
from audit_lib.findings.record import Finding, evidence
from audit_lib.text import as_text


def slice_findings(context: Context) -> list[tuple[Finding, set[tuple[str, str]]]]:
    """Each confirmed slice, with the protected groups that it lies in."""
    return [
        (_finding(context, row), {(row.attribute, row.group), *_parts(row)})
        for row in rows_of(context.diagnosis.slices, found=True)
    ]


def _parts(row: Any) -> list[tuple[str, str]]:
    parts = [
        (getattr(row, f"{order}_attribute"), getattr(row, f"{order}_group"))
        for order in ("first", "second", "third")
    ]
    return [part for part in parts if isinstance(part[0], str)]


def _finding(context: Context, row: Any) -> Finding:
    words, params, known = context.words, context.params, isinstance(row.truth, str)
    harm = words.wronged(row.truth) if known else words.unfavourable
    where = words.reworded(as_text(row.other_slice), [*params.features, *params.other_fields])
    who, within = words.within(_parts(row)), f" where {where}" if where else ""
    among = f"Among those who {words.deserved(row.truth)}" if known else "In the rows set aside to confirm it"
    rate = words.share(f"{harm}: {who}{within}", row.rate)
    other_rate = words.share(f"{harm}: the others", row.other_rate)
    cause = "Undetermined. The tables by group average these people with others, and find no breach."
    if accounted_for := getattr(row, "accounted_for", False):
        cause = (
            f"At equal {words.columns(params.controls)} the gap is inside its target, so it does not "
            "block. A control may itself be a proxy."
        )
    return context.finding(
        row,
        f"{f'where {where}, ' if where else ''}{who.are} more often {harm}",
        f"{among}, {rate} of {who}{within} were {words.unfavourable}, "
        f"against {other_rate} of the others{' there' if where else ''}.",
        f"The gap is {words.gap('gap', row.gap, row.low, row.high)}.",
        kind="slice",
        severity="medium" if accounted_for else "high",
        cause=cause,
        rejected="The search itself does not explain it: the slice was found on one half of the rows, and "
        "these figures come from the other.",
        evidence=evidence(MECHANISMS_NOTEBOOK, "slices", "slices"),
        row=[row.slice],
        action=f"Review the decisions on {who}{within} by hand, and find what the model does there.",
        **context.sized(
            row,
            f"are {harm}, beyond the others’ rate",
            share=row.population_share,
            assuming=context.unlabelled(row.truth),
            among=who.among + within,
        ),
    )
