"""The history of a folder of runs as one offline page. Its charts are SVG, so many cost little."""

import math
from datetime import date, timedelta
from typing import Any

from audit_lib.findings.names import Names
from audit_lib.findings.wording import amounts, interval
from audit_lib.report.html import page, render
from audit_lib.run.history import AuditHistory, Gap, GapKey, Unread
from audit_lib.text import points

_EXPIRING = timedelta(days=30)
# The area of a chart that holds its dots, and how many runs are named under it.
_LEFT, _WIDTH, _TOP, _HEIGHT, _MOST_LABELS = 60, 570, 10, 110, 6


def history_page(audits: list[AuditHistory], unread: list[Unread], today: date) -> str:
    failed = {one.name: one for one in unread if one.name not in {audit.name for audit in audits}}
    body = render(
        "history",
        audits=audits,
        unread=unread,
        failed=failed.values(),
        today=today,
        soon=today + _EXPIRING,
        size=_gap_text,
        chart_of=_chart,
        Names=Names,
    )
    return page("Audit history", body)


def _gap_text(gap: Gap) -> str:
    if gap.scale == "share":
        return f"{points(gap.value, signed=True)} points ({interval(gap.low, gap.high, signed=True)})"
    return "{} ({} to {})".format(*amounts(gap.value, gap.low, gap.high, signed=True))


def _chart(audit: AuditHistory, key: GapKey) -> dict[str, Any]:
    """The places of a gap's dots and intervals, run by run. A run that did not measure it leaves a space."""
    turned = key._replace(group=key.reference, reference=key.group)
    gaps = {}
    for at, record in enumerate(audit.records):
        if gap := record.gaps.get(key):
            gaps[at] = gap
        elif gap := record.gaps.get(turned):  # The largest group, which is the reference, has changed.
            gaps[at] = gap._replace(value=-gap.value, low=-gap.high, high=-gap.low)
    figures = [end for gap in gaps.values() for end in gap[:3] if math.isfinite(end)]
    # The latest limit is drawn on each side of zero that an interval reaches.
    limit = [*gaps.values()][-1].limit
    limits = {math.copysign(limit, end) for end in figures if end and math.isfinite(limit)}
    ends = [0, *figures, *limits]
    least, most, scale = min(ends), max(ends), next(iter(gaps.values())).scale

    def x(at: float) -> float:
        return round(_LEFT + _WIDTH * (at + 0.5) / len(audit.records), 1)

    def y(value: float) -> float:
        return round(_TOP + _HEIGHT * (most - min(max(value, least), most)) / (most - least or 1), 1)

    labels = [(one.params.get("publication") or {}).get("data_period") or one.day for one in audit.records]
    ticks = [0, *(end for end in (least, most) if abs(y(end) - y(0)) > 12)]
    broken = {record.run.folder for record, _ in audit.breaks}
    return {
        "scale": scale,
        "points": [
            {
                "day": labels[at],
                "gap": gap,
                "x": x(at),
                "y": y(gap.value),
                "low": y(gap.low),
                "high": y(gap.high),
            }
            for at, gap in gaps.items()
        ],
        "limits": sorted(map(y, limits)),
        "ticks": [(y(one), points(one) if scale == "share" else amounts(one)[0]) for one in ticks],
        "labels": [
            (x(at), labels[at]) for at in range(len(labels) - 1, -1, -math.ceil(len(labels) / _MOST_LABELS))
        ],
        "breaks": [x(at - 0.5) for at, record in enumerate(audit.records) if record.run.folder in broken],
    }
