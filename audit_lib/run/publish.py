"""What every run publishes: its model card section, and an incident when something is critical.

A finished run folder never changes, so the state of a delivery is kept beside it, in `deliveries/RUN.json`.
"""

import json
import os
import shlex
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from audit_lib.atomic import locked, replace_file
from audit_lib.errors import InputError
from audit_lib.findings.names import Names
from audit_lib.findings.record import Conclusion
from audit_lib.measure.audit import Audit
from audit_lib.measure.verdicts import UNJUDGED
from audit_lib.measure.views import ratio_table, records
from audit_lib.report.model_card import card_section, update_card
from audit_lib.store.folder import Run, write_json
from audit_lib.text import listed, plural

SECTION_FILE = "model_card.md"
INCIDENT_FILE = "incident.json"
WEBHOOK_VARIABLE = "BIAS_AUDIT_INCIDENT_WEBHOOK"
_RATIO = ("attribute", "group", "reference", "ratio", "low", "high", "significant")
_FINDING = ("id", "title", "attribute", "group", "claim", "action", "owner", "due")
_PAUSES = (0, 0.5, 1, 2)
_TIMEOUT = 10
_LONGEST_WAIT = 30


def save_card_and_incident(
    folder: Path, about: Mapping[str, Any], conclusion: Conclusion, audit: Audit | None
) -> None:
    """Write the model card section and any incident. `about` is the run's manifest and provenance."""
    about = {**about, "run": folder.name}
    replace_file(folder / SECTION_FILE, card_section(about, conclusion, audit, Names(Run(folder).params)))
    if incident := incident_record(about, conclusion, audit):
        write_json(folder / INCIDENT_FILE, incident)
        if webhook_address():  # It is owed from now, whatever interrupts the sending.
            _save(folder, Delivery("pending"))


def send_out(folder: Path, card: str | None, say: Callable[[str], None]) -> None:
    """Post a finished run's incident, and update the model card."""
    if (folder / INCIDENT_FILE).exists():
        say(delivery_message(folder, deliver(folder)))
    if card:
        try:
            update_card(card, (folder / SECTION_FILE).read_text(encoding="utf-8"))
        except InputError as error:
            raise InputError(f"{error} The run finished; its section is {folder / SECTION_FILE}.") from None
        say(f"Updated the fairness section of {card}.")


def incident_record(
    about: Mapping[str, Any], conclusion: Conclusion, audit: Audit | None
) -> dict[str, Any] | None:
    """One record for all of a run's critical ratios and findings, or None where there are none."""
    ratios = _critical_ratios(audit) if audit else []
    findings = [one for one in conclusion.findings if one.severity == "critical"]
    if not ratios and not findings:
        return None
    stated = about.get("direction_stated", True)
    assumed = "" if stated else " A positive decision was assumed to be favourable; check that it is."
    return {
        "id": about["run"],
        "text": f"Bias audit {about['run']}: {critical_counts(ratios, len(findings))}.{assumed}",
        "name": about["name"],
        "created": about["started"],
        **{key: about.get(key) for key in ("model_version", "data_sha256")},
        "verdict": conclusion.verdict,
        "favourable": audit.favourable if audit else "",
        "ratios": [
            {key: row[key] for key in _RATIO} | {"harmed": row["group"] if stated else None} for row in ratios
        ],
        "findings": [{key: getattr(one, key) for key in _FINDING} for one in findings],
    }


def _critical_ratios(audit: Audit) -> list[dict[str, Any]]:
    judged = audit.comparisons[~audit.comparisons["standing"].isin(UNJUDGED)]
    return [row for row in records(ratio_table(judged, "impact")) if row["status"] == "critical"]


def critical_counts(ratios: list[dict[str, Any]], findings: int) -> str:
    """Counts alone: chat tools render this line, so it holds no text from the data."""
    unsure = sum(not row["significant"] for row in ratios)
    doubt = f" ({unsure} not significant)" if unsure else ""
    parts = [plural(len(ratios), "critical impact ratio") + doubt] if ratios else []
    if findings:
        parts.append(plural(findings, "critical finding"))
    return listed(parts)


def incident_runs(outputs: Path) -> list[Path]:
    """The finished run folders that hold an incident, oldest first."""
    folders = (path.parent for path in outputs.glob(f"[0-9]*/{INCIDENT_FILE}"))
    return sorted(folder for folder in folders if _json(folder / "manifest.json").get("status") == "finished")


def read_incident(folder: Path) -> dict[str, Any]:
    incident = _json(folder / INCIDENT_FILE)
    if not {"id", "text"} <= set(incident):
        raise InputError(f"{folder / INCIDENT_FILE} is damaged. Restore it, or move the run folder away.")
    return incident


@dataclass(frozen=True)
class Delivery:
    """`not_sent` means that no webhook was set when the run was made. `not_before` is the time that the
    webhook named for the next try.
    """

    state: Literal["not_sent", "pending", "failed", "delivered"] = "not_sent"
    tries: int = 0
    last_try: str | None = None
    error: str | None = None
    not_before: str | None = None


def webhook_address() -> str:
    return os.environ.get(WEBHOOK_VARIABLE, "").strip()


def delivery_of(folder: Path) -> Delivery:
    """A state that cannot be read counts as not sent, so the incident is repeated rather than lost."""
    stored = _json(_state_file(folder))
    return Delivery(**{key: stored[key] for key in asdict(Delivery()) if key in stored})


def deliver(folder: Path) -> Delivery:
    """Post a run's incident, unless it has been delivered, or the webhook is not set or asked for a wait."""
    with locked(folder):
        before = delivery_of(folder)
        early = before.not_before and datetime.now(UTC) < datetime.fromisoformat(before.not_before)
        if before.state == "delivered" or early or not webhook_address():
            return before
        tries, error, wait = _post_with_retries(read_incident(folder))
        now = datetime.now(UTC)
        tried, until = (one.isoformat(timespec="seconds") for one in (now, now + timedelta(seconds=wait + 1)))
        error = f"{error}, and asked for no further try before {until}" if wait else error
        after = Delivery(
            "failed" if error else "delivered", before.tries + tries, tried, error, until if wait else None
        )
        _save(folder, after)
        return after


def _post_with_retries(incident: dict[str, Any]) -> tuple[int, str | None, float]:
    """The number of tries; why the last failed, or None; and the seconds that the webhook asked to wait."""
    asked = 0.0
    for tries, pause in enumerate(_PAUSES, 1):
        time.sleep(max(pause, asked))
        error, may_pass, asked = _post(incident)
        if not may_pass or asked > _LONGEST_WAIT:
            return tries, error, asked
    return len(_PAUSES), error, asked


def _post(incident: dict[str, Any]) -> tuple[str | None, bool, float]:
    """What went wrong, whether another try could help, and after how many seconds."""
    import requests

    from audit_lib.model.endpoint import retry_after

    try:
        # A redirect would turn the POST into a GET, whose 200 would pass for a delivery.
        with requests.post(
            webhook_address(),
            json=incident,
            headers={"Idempotency-Key": quote(incident["id"])},
            timeout=_TIMEOUT,
            allow_redirects=False,
            stream=True,
        ) as answer:
            status = answer.status_code
    except ValueError:
        return f"{WEBHOOK_VARIABLE} is not an http:// or https:// address", False, 0
    except requests.Timeout:
        return f"the webhook did not answer in {_TIMEOUT} seconds", True, 0
    except requests.exceptions.SSLError:
        return "no trusted TLS connection to the webhook could be made", False, 0
    except OSError:
        return "the webhook could not be reached", True, 0
    if 200 <= status < 300:
        return None, False, 0
    return (
        f"the webhook answered {status}",
        status in (408, 429) or status >= 500,
        retry_after(answer.headers),
    )


def delivery_message(folder: Path, delivery: Delivery) -> str:
    """One line for the terminal or the log."""
    if delivery.state == "delivered":
        return f"Incident {folder.name} was delivered to the webhook."
    if delivery.state == "failed":
        return (
            f"Warning: incident {folder.name} was not delivered: {delivery.error}. It is kept; send it again "
            f"with `bias-audit incidents --send --outputs {shlex.quote(str(folder.parent))}`."
        )
    return f"Incident recorded in {folder / INCIDENT_FILE}. No webhook is set, so it was not sent."


def _state_file(folder: Path) -> Path:
    return folder.parent / "deliveries" / f"{folder.name}.json"


def _save(folder: Path, delivery: Delivery) -> None:
    _state_file(folder).parent.mkdir(exist_ok=True)
    write_json(_state_file(folder), asdict(delivery))


def _json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}
