"""A gap past its limit among people who are alike in `controls` or `strata`, which the totals hide."""

from typing import Any

from audit_lib.diagnose.diagnosis import rows_of
from audit_lib.findings.context import Context
from audit_lib.findings.record import Finding
from audit_lib.measure.sums import where_of
from audit_lib.measure.wording import amounts


def masked_findings(context: Context, known: list[Finding]) -> list[Finding]:
    """One an attribute, unless a `known` gap is against the same group. Each stops a pass."""
    told = {(one.attribute, one.group) for one in known if one.kind == "gap"}
    findings: dict[str, Finding] = {}
    for table, held, links in context.like_for_like:
        rows = [row for row in rows_of(table) if isinstance(getattr(row, "masked_group", None), str)]
        for row in sorted(rows, key=lambda row: row.p_value):
            if isinstance(getattr(row, "rival", None), str):
                row = row._replace(reference=row.rival, difference=row.rival_gap)
            elif row.masked_group != row.group:
                row = row._replace(group=row.reference, reference=row.group)
            new = row.attribute not in findings and (row.attribute, row.group) not in told
            named = context.unsaid.isdisjoint((row.group, row.reference))
            if new and named and row.attribute in context.params.groups:
                part = context.within(None, where_of(row)[1] or None)
                findings[row.attribute] = _finding(part, row, part.words.columns(held), links)
    return list(findings.values())


def _finding(context: Context, row: Any, held: str, links: list[str]) -> Finding:
    """The row's `group` is the one behind."""
    words, params = context.words, context.params
    (who, rest), size = words.pair(row), abs(row.difference)
    if params.yes_or_no or where_of(row)[1]:
        gap = f"{who.are} {words.favourable} less often than {rest}, by {words.points('gap', size)}"
    else:
        amount = words.amount if params.kind == "amount" else "exposure"
        gap = f"{who.do('fare')} worse than {rest} in {amount}, by {words.cite('gap', amounts(size)[0])}"
    return context.finding(
        row,
        f"{who.are} behind at equal {held}, which the totals hide",
        f"Among people alike in {held}, {gap}.",
        "That is past the limit, so the totals cannot clear the model.",
        kind="masked",
        severity="medium",
        cause=f"The two groups differ in {held}, which offsets the gap in the totals. Unequal treatment "
        "would leave such a gap, and so would a legitimate factor that was not held equal.",
        rejected="Chance does not explain it.",
        evidence=links,
        action=f"Find what else decides between people alike in {held}, and whether it is legitimate.",
    )
