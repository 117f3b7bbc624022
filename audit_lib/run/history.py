"""A folder of runs as one record for each audit: its verdicts, its leading gaps and its findings over time.

It reads each run's shared files alone, and executes nothing.
"""

import csv
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from audit_lib.data.engine import file_hash
from audit_lib.errors import InputError, first_line
from audit_lib.findings.record import SEVERITIES, Conclusion, Finding
from audit_lib.measure.verdicts import VERDICTS
from audit_lib.params.sections import Waiver
from audit_lib.run.tested import MEANING, SUBJECT, Checks, differing
from audit_lib.store.folder import Run, existing_run
from audit_lib.store.migration import migrated_gap_row
from audit_lib.store.results import load_conclusion
from audit_lib.store.tables import unguarded

_LEADING = 3
_URGENCY = ("breach", "small_group", "unconfirmed", "unsettled", "settled")
_COMPARISONS = ("metrics/comparisons.csv", "metrics/further_comparisons.csv")


class GapKey(NamedTuple):
    """What a gap is of. `scope` is what is held equal, if anything."""

    attribute: str
    group: str
    reference: str
    metric: str
    truth: str
    level: str
    scope: str

    @property
    def unordered(self) -> tuple[str, ...]:
        return (self.attribute, *sorted([self.group, self.reference]), *self[3:])


class Gap(NamedTuple):
    """The group minus the reference. `excess` is its size as a multiple of its limit.

    `limit` is in the unit of `value`. It is missing where the limit is on a ratio.
    """

    value: float
    low: float
    high: float
    scale: str
    standing: str
    excess: float
    limit: float


@dataclass(frozen=True)
class Record:
    """One finished run. `params` are as its file has them."""

    run: Run
    manifest: dict[str, Any]
    params: dict[str, Any]
    conclusion: Conclusion
    gaps: dict[GapKey, Gap]

    @property
    def day(self) -> str:
        return self.manifest["started"][:10]


@dataclass(frozen=True)
class Tracked:
    """A finding as last seen in `run`. It is `new`, `open`, `closed` or `untested`, as of the day `since`."""

    finding: Finding
    run: Run
    state: str
    first_seen: str
    due: str
    since: str

    def is_overdue(self, today: date) -> bool:
        return self.state != "closed" and "" < self.due < str(today)


@dataclass
class AuditHistory:
    """The finished runs of one audit name, oldest first."""

    name: str
    records: list[Record] = field(default_factory=list)
    tracked: dict[str, Tracked] = field(default_factory=dict)

    def add(self, record: Record) -> None:
        """A finding keeps its first date and its earliest due date, until a run shows that it is gone."""
        before, self.tracked = self.tracked, {}
        self.records.append(record)
        for one in record.conclusion.findings:
            earlier = [before[name] for name in one.ids if name in before and before[name].state != "closed"]
            first_seen = min([record.day, *(was.first_seen for was in earlier)])
            due = min(filter(None, [one.due, *(was.due for was in earlier)]), default="")
            state = "open" if earlier else "new"
            self.tracked[one.id] = Tracked(one, record.run, state, first_seen, due, first_seen)
        reported = {name for one in record.conclusion.findings for name in one.noted_ids}
        checks = Checks(record.run)
        for name, was in before.items():
            if name not in reported and was.state != "closed":
                is_gone = checks.was_tested(was.finding, was.run) and not checks.may_remain(
                    was.finding, was.run
                )
                was = replace(was, state="closed" if is_gone else "untested", since=record.day)
            if name not in reported:
                self.tracked[name] = was

    @property
    def latest(self) -> Record:
        return self.records[-1]

    @property
    def findings(self) -> list[Tracked]:
        """Those that still need action first, and the most severe of those first."""
        return sorted(
            self.tracked.values(),
            key=lambda one: (one.state == "closed", SEVERITIES.index(one.finding.severity), one.due),
        )

    def overdue(self, today: date) -> list[Tracked]:
        return [one for one in self.findings if one.is_overdue(today)]

    @property
    def leading(self) -> list[GapKey]:
        """The latest run's worst gap, then others that fail now or did, or else the next widest."""
        gaps = self.latest.gaps
        failed = {key for one in self.records for key, gap in one.gaps.items() if gap.standing == "breach"}
        now = sorted(
            gaps, key=lambda key: (_URGENCY.index(gaps[key].standing), not key.scope, -gaps[key].excess)
        )
        single = [key for key in now if key.attribute in (self.latest.params.get("groups") or ["group"])]
        failing = [key for key in now if gaps[key].standing == "breach"]
        ordered = [*(key for key in single if key in failing), *failing, *single[:1]]
        ordered += [*(key for key in single if key in failed), *sorted(failed), *single]
        # The largest group is the reference, and can change from run to run.
        pairs = {key.unordered: key for key in [*reversed(ordered), *now]}
        return [pairs[pair] for pair in dict.fromkeys(key.unordered for key in ordered)][:_LEADING]

    @property
    def worst(self) -> GapKey | None:
        return next((key for key in self.leading if key in self.latest.gaps), None)

    @property
    def breaks(self) -> list[tuple[Record, list[str]]]:
        """Each run that is not comparable with the one before, with what changed."""
        keys = (*SUBJECT, *MEANING, "groups", "reference", "targets", "by", "strata")
        changes = [
            (after, differing(before.params, after.params, keys))
            if before.manifest.get("protocol_version") == after.manifest.get("protocol_version")
            else (after, ["the rules (protocol_version)"])
            for before, after in pairwise(self.records)
        ]
        return [(record, changed) for record, changed in changes if changed]

    @property
    def waivers(self) -> dict[str, Waiver]:
        """The latest run's waiver of each finding that still needs action."""
        return {
            name: waiver
            for waiver in sorted(self.latest.run.params.waivers, key=lambda one: one.expires)
            for name, one in self.tracked.items()
            if waiver.finding in one.finding.ids and one.state != "closed"
        }

    def to_dict(self, today: date) -> dict[str, Any]:
        waivers = self.waivers
        findings = [
            {"id": one.finding.id, "state": one.state, "first_seen": one.first_seen, "due": one.due}
            | {key: getattr(one.finding, key) for key in ("title", "severity", "owner")}
            | {"overdue": one.is_overdue(today)}
            | {"waived_until": str(waivers[one.finding.id].expires) if one.finding.id in waivers else None}
            for one in self.findings
        ]
        return {
            "name": self.name,
            "verdict": self.latest.conclusion.verdict,
            "date": self.latest.day,
            "runs": len(self.records),
            "worst_gap": self.worst and self.worst._asdict() | _known(self.latest.gaps[self.worst]),
            "findings": findings,
            "not_comparable": [{"run": one.run.folder.name, "changed": keys} for one, keys in self.breaks],
        }


def _known(gap: Gap) -> dict[str, float]:
    return {
        name: one for name, one in zip(("value", "low", "high"), gap[:3], strict=True) if math.isfinite(one)
    }


class Unread(NamedTuple):
    """A run that failed, is still running or is damaged."""

    run: str
    name: str
    status: str
    reason: str


def read_history(outputs: Path, only: str | None = None) -> tuple[list[AuditHistory], list[Unread]]:
    """Each audit, worst first, and the runs that could not be read. `only` picks one audit by name."""
    records, unread = [], []
    for folder in sorted(path for path in outputs.iterdir() if _is_run(path)):
        name = folder.name.partition("Z_")[2]
        try:
            run = existing_run(folder)
            name, status = (manifest := run.manifest)["name"], manifest["status"]
            if only in (None, name) and status == "finished":
                records.append(_record(run, manifest))
            elif only in (None, name):
                unread.append(Unread(folder.name, name, status, _plainly(manifest.get("error", ""), folder)))
        except (OSError, ValueError, LookupError, TypeError, AttributeError, yaml.YAMLError) as error:
            unread.append(Unread(folder.name, name, "damaged", _plainly(first_line(error), folder)))
    audits: dict[str, AuditHistory] = {}
    for record in sorted(
        records, key=lambda one: (one.manifest["started"], one.manifest.get("evaluated", ""))
    ):
        audits.setdefault(name := record.manifest["name"], AuditHistory(name)).add(record)
    return sorted(audits.values(), key=_worst_first), unread


def _plainly(reason: str, folder: Path) -> str:
    return reason.replace(str(folder.resolve()), folder.name).replace("InputError: ", "")


def _is_run(path: Path) -> bool:
    is_named = "Z_" in path.name and path.name[:1].isdigit()
    return path.is_dir() and not path.is_symlink() and (is_named or (path / "manifest.json").exists())


def _worst_first(audit: AuditHistory) -> tuple[int, int, float, str]:
    conclusion, worst = audit.latest.conclusion, audit.worst
    severity = min((SEVERITIES.index(one.severity) for one in conclusion.findings), default=len(SEVERITIES))
    excess = audit.latest.gaps[worst].excess if worst else 0
    return VERDICTS.index(conclusion.verdict), severity, -excess, audit.name


def _record(run: Run, manifest: dict[str, Any]) -> Record:
    """The files that are read must be as the manifest says, and the other tables must be there."""
    for name, digest in manifest["files"].items():
        path = run.folder / name
        if name.startswith(("metrics/", "tables/")) and not path.exists():
            raise InputError(f"{name} is missing.")
        if name in ("findings.json", "params.yaml", *_COMPARISONS) and (
            not path.exists() or file_hash(path) != digest
        ):
            raise InputError(f"{name} is missing, or has changed since the run.")
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # Faster, where it is built.
    params = yaml.load((run.folder / "params.yaml").read_bytes(), loader)
    date.fromisoformat(manifest["started"][:10])
    return Record(run, manifest, params, load_conclusion(run), dict(_gaps(run)))


def _gaps(run: Run) -> Iterator[tuple[GapKey, Gap]]:
    """The judged gaps over everyone, raw and adjusted. The CSV files are the fastest to read them from."""
    for path in (run.folder / name for name in _COMPARISONS if (run.folder / name).exists()):
        with path.open(encoding="utf-8", newline="") as file:
            rows = [migrated_gap_row(row) for row in csv.DictReader(file) if row["kind"] == "gap"]
        for row in (row for row in rows if not row["segment"] and row.get("basis", "controls") == "controls"):
            if (gap := _gap(row)).standing in _URGENCY and not math.isnan(gap.value):
                yield GapKey(*(unguarded(row.get(name, "")) for name in GapKey._fields)), gap


def _gap(row: dict[str, str]) -> Gap:
    names = ("difference", "difference_low", "difference_high", "value", "limit")
    difference, low, high, size, limit = (float(row[name] or "nan") for name in names)
    # An amount's `value` and limit are in standard deviations, and its difference in its own unit.
    unit = {"share": 1, "amount": difference / size if size else math.nan}.get(row["scale"], math.nan)
    size = max(size, 1 / size) if row["scale"] == "size" and size else abs(size)
    return Gap(difference, low, high, row["scale"], row["standing"], size / max(limit, 1e-9), limit * unit)


def earlier_due_dates(outputs: Path, name: str) -> dict[str, str]:
    """The due date of each finding that the earlier runs of this audit left open."""
    return {
        key: one.due
        for audit in read_history(outputs, name)[0]
        for key, one in audit.tracked.items()
        if one.state != "closed" and one.due
    }
