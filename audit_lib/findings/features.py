"""Findings about a model's inputs: the attribute itself, a proxy, or a predictor that widens a gap."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import pandas as pd

from audit_lib.explain.diagnosis import rows_of
from audit_lib.findings.context import GAPS_NOTEBOOK, MECHANISMS_NOTEBOOK, Context
from audit_lib.findings.figures import MISSING, Affected, Contrast, Figure
from audit_lib.findings.reasons import loses, shifted, sides
from audit_lib.findings.record import Finding, evidence, id_of
from audit_lib.findings.wording import is_hidden
from audit_lib.measure.matched_pairs import permission


@dataclass(frozen=True, kw_only=True)
class DirectUseFacts:
    """`share` of the decisions change with the attribute alone. It is missing where that was not tested."""

    changed: str
    share: Figure
    change: Figure
    reason: str
    people: Affected | None


@dataclass(frozen=True, kw_only=True)
class PairFacts:
    """Matched pairs. `flips` are there where they are out of balance, and `shift` where it is significant."""

    segment: str
    sets: Figure
    flips: Contrast | None
    net: Figure
    shifted: str
    shift: Figure
    standardised: Figure
    fails: bool
    exceeds: bool
    confounded: bool
    reason: str


def direct_use_findings(whole: Context) -> list[Finding]:
    """One finding an attribute. What changing the model's input showed goes under the matched pairs'."""
    shown: dict[str, list] = {}
    for row in whole.audit.twins.itertuples():
        if row.significant or row.shift_significant:
            shown.setdefault(row.attribute, []).append(row)
    found = {name: _pairs(whole, sorted(rows, key=_urgency)) for name, rows in shown.items()}
    # An input that is never seen to change a decision is no finding.
    for row in rows_of(whole.diagnosis.direct_use, takes=True):
        if row.found or pd.isna(row.share):
            one, own = _input(whole.lead, row), found.get(row.attribute)
            if own is None or (one.severity == "critical" and own.severity != "critical"):
                found[one.attribute] = replace(one, echoes=[own.claim] if own else [])
            elif row.found:
                found[one.attribute] = replace(
                    own, echoes=[one.claim, *own.echoes], cause=one.cause, steps=one.steps, action=one.action
                )
    return list(found.values())


def _input(context: Context, row: Any) -> Finding:
    params, permitted = context.params, isinstance(row.permitted, str)
    changed = context.words.amount if params.measured.continuous else f"the {params.measured.noun}"
    if params.measured.ranked:
        changed = "the decision" if row.decided else "the score that sets the ranking"
    change = row.change
    people = context.affected(1, (row.share, row.low, row.high)) if row.found else None
    if pd.notna(change):
        sign = -params.measured.sign
        ends = sign * change, *sorted(sign * end for end in (row.change_low, row.change_high))
        people = context.affected(context.share_of(row.attribute, row.group), ends, amount=True)
    facts = DirectUseFacts(
        changed=changed,
        share=Figure("share whose result changes", row.share, "share", row.low, row.high),
        change=Figure("average change", math.nan if pd.isna(change) else change, "amount", directed=True),
        reason=row.permitted if permitted else "",
        people=people,
    )
    return context.finding(
        row,
        facts,
        kind="direct_use",
        template="direct_use" if row.found else "untested_use",
        severity="low" if permitted else "critical" if row.found else "medium",
        mechanisms=["direct_use" if row.found else "undetermined"],
        evidence=evidence(MECHANISMS_NOTEBOOK, "direct-use", "direct_use"),
        row=[row.attribute],
    )


def _urgency(row: Any) -> tuple[bool, bool, bool, float]:
    size = abs(row.difference if row.significant else row.shift_standardised)
    return not row.significant, not row.shift_breach, pd.notna(row.segment), -size


def _pair_facts(context: Context, row: Any) -> tuple[Any, PairFacts]:
    """The row with the worse off as its group, and its facts."""
    params, behind = context.params, loses(row, context.params)
    turned = row._replace(**dict(zip(("group", "reference"), sides(row, params), strict=True)))
    counts = (row.against, row.in_favour) if behind else (row.in_favour, row.against)
    net = Figure(
        "net flips in 100", row.difference if row.significant else math.nan, "points", row.low, row.high
    )
    size = row.shift if row.shift_significant else math.nan
    shift = Figure("shift", size, "number", row.shift_low, row.shift_high, directed=True)
    return turned, PairFacts(
        segment=row.segment if isinstance(row.segment, str) else "",
        sets=Figure("sets", row.sets, "count"),
        flips=context.contrast(turned, "sets that went against", *counts, "count")
        if row.significant
        else None,
        net=-net if behind else net,
        shifted=shifted(params),
        shift=shift if behind else -shift,
        standardised=Figure("shift in standard deviations", abs(row.shift_standardised), "number"),
        fails=bool(row.significant or row.shift_breach),
        exceeds=bool(row.shift_breach),
        confounded=bool(row.confounded),
        reason=permission(row.attribute, params) or "",
    )


def _pairs(context: Context, rows: list[Any]) -> Finding:
    (row, facts), *rest = (_pair_facts(context, one) for one in rows)
    return context.finding(
        row,
        facts,
        kind="direct_use",
        template="matched_pairs",
        severity="low" if facts.reason else "critical" if facts.fails else "medium",
        mechanisms=["direct_use" if facts.fails else "undetermined"],
        evidence=evidence(GAPS_NOTEBOOK, "twins", "twins"),
        row=[rows[0].attribute, rows[0].group, rows[0].reference],
        echoes=[
            context.finding(*one, kind="direct_use", template="matched_pairs", severity="low").gist
            for one in rest
        ],
    )


# Features are blamed together when that moves the gap this many times as far as the worst one alone.
_MORE_TOGETHER = 1.5


@dataclass(frozen=True, kw_only=True)
class Move:
    """What permuting a feature, retraining without it and weighing it against the truth showed."""

    feature: str
    gap: Figure
    gap_without: Figure
    move: Figure
    sample: Figure
    refitted: Figure
    retrained: Figure
    auc: Figure
    retrained_auc: Figure
    retraining_helps: bool
    refit_noise: Figure
    supported: Figure
    truth: str
    reveals: Figure


@dataclass(frozen=True, kw_only=True)
class FeatureFacts:
    """`probe_auc` is how well all the features tell the group, and `most_telling` does most of that.

    `reasons` has the recorded reason for each justified feature.
    """

    features: str
    moves: list[Move] = field(default_factory=list)
    people: Affected | None = None
    reasons: dict[str, str] = field(default_factory=dict)
    probe_auc: Figure = MISSING
    most_telling: str = ""
    justified: bool = False
    predictors: str = ""
    unproven: str = ""
    to_check: str = ""
    score_gap: Figure = MISSING
    shap_part: Figure = MISSING


def is_justified(row: Any) -> bool:
    return isinstance(row.justified, str)


def _features(context: Context, rows: Iterable[Any]) -> list[str]:
    """Each row's feature, or the members of a joint row."""
    names = []
    for row in rows:
        pair = {name: getattr(row, name) for name in ("attribute", "group", "reference")}
        members = rows_of(context.diagnosis.neutralised, **pair, in_joint=True) if row.joint else []
        names += [one.feature for one in members or [row]]
    return list(dict.fromkeys(names))


def _move(context: Context, row: Any) -> Move:
    name = context.words.columns(_features(context, [row]))
    truth = context.words.truth(
        "outcome" if rows_of(context.diagnosis.patterns, truth="outcome") else "label"
    )
    weight, least, most = (min(max(one, 0), 1) for one in (row.earned, row.earned_low, row.earned_high))
    return Move(
        feature=name,
        gap=Figure(f"gap before permuting {name}", row.gap, "points"),
        gap_without=Figure(f"gap after permuting {name}", row.gap_without, "points"),
        move=Figure(f"change from permuting {name}", row.move, "points", row.low, row.high),
        sample=Figure("rows sampled", row.sampled if row.sampled < context.audit.rows else math.nan, "count"),
        refitted=Figure(f"gap when retrained with {name}", row.refitted_gap, "points"),
        retrained=Figure(f"gap when retrained without {name}", row.retrained_gap, "points"),
        auc=Figure(f"AUC with {name}", row.auc, "auc"),
        retrained_auc=Figure(f"AUC without {name}", row.retrained_auc, "auc"),
        retraining_helps=bool(row.because),
        refit_noise=Figure("variation from refitting alone", row.chance, "points"),
        supported=Figure(f"weight on {name} that {truth} supports", weight, "share", least, most),
        truth=truth,
        reveals=Figure(f"AUC of {name} alone for the group", row.reveals, "auc"),
    )


def _moved(context: Context, lead: Any, rows: list[Any]) -> dict[str, Any]:
    """The facts that every finding on permuted features has."""
    justified = filter(is_justified, rows)
    return {
        "people": context.affected_in(lead, lead.move, lead.low, lead.high),
        "reasons": {context.words.columns(_features(context, [row])): row.justified for row in justified},
    }


def _probed(context: Context, leak: Any) -> dict[str, Any]:
    if leak is None:
        return {}
    top = rows_of(context.diagnosis.probe_importance, attribute=leak.attribute)[0]
    name = f"AUC of the probe for {context.words.who(leak.attribute, leak.group)}"
    auc = Figure(name, leak.auc, "auc", leak.low, leak.high)
    return {"probe_auc": auc, "most_telling": context.words.column(top.feature)}


def _cells(row: Any) -> list[str]:
    return [row.attribute, row.group, row.reference, row.feature]


def proxy_finding(context: Context, attribute: str, harmed: str | None) -> Finding | None:
    """A proxy that moves decisions, for the `harmed` group first; else a note of what merely leaks."""
    rows = rows_of(context.diagnosis.neutralised, attribute=attribute)
    leak = next(iter(rows_of(context.diagnosis.probe, attribute=attribute, found=True)), None)
    if proxies := [row for row in rows if row.role == "proxy"]:
        proxies.sort(key=lambda row: (is_justified(row), row.group != harmed))
        return _proxy(context, leak, proxies)
    if leak is None:
        return None
    top = rows_of(context.diagnosis.probe_importance, attribute=attribute)[0]
    if any(row.drives for row in rows if row.feature == top.feature or row.joint):
        return None
    return _leak(context, leak, top, [row for row in rows if row.feature == top.feature][:1])


def _proxy(context: Context, leak: Any, proxies: list[Any]) -> Finding:
    first = proxies[0]
    alike = (first.group, first.reference, is_justified(first))
    own = [row for row in proxies if (row.group, row.reference, is_justified(row)) == alike]
    singles, joint = ([row for row in own if row.joint == wanted] for wanted in (False, True))
    together = bool(joint) and (not singles or joint[0].move > _MORE_TOGETHER * singles[0].move)
    lead = joint[0] if together else singles[0]
    features = _features(context, [lead] if together else singles)
    facts = FeatureFacts(
        features=context.words.columns(features),
        moves=[_move(context, lead)],
        justified=is_justified(lead),
        **_moved(context, lead, own),
        **_probed(context, leak),
    )
    tables = ["neutralised", *(["probe", "probe_importance"] if leak else [])]
    return context.finding(
        lead,
        facts,
        kind="proxy",
        mechanisms=["proxy"],
        severity="low" if facts.justified else "high",
        features=features,
        evidence=evidence(MECHANISMS_NOTEBOOK, "proxy-use", *tables),
        row=_cells(lead),
        echoes=[
            "The use of {} also counts against {}, compared with {}.".format(
                context.words.column(row.feature), *context.words.pair(row)
            )
            for row in proxies
            if row not in own and not row.joint
        ],
    )


def shap_part(context: Context, attribute: str, feature: str) -> Any:
    """A feature's largest part of a gap, by SHAP. It counts only where there is no decision to permute."""
    rows = [] if context.params.measured.binary else rows_of(context.diagnosis.shap, attribute=attribute)
    shown = [row for row in rows if row.feature == feature and not is_hidden(row)]
    return max(shown, key=lambda row: abs(row.share), default=None)


def _leak(context: Context, leak: Any, top: Any, moves: list[Any]) -> Finding:
    """A feature that reveals the attribute."""
    facts: dict[str, Any] = _probed(context, leak)
    row, cell, tables = leak, "proxy-probe", []
    if part := shap_part(context, leak.attribute, top.feature):
        row, cell, tables = part, "shares", ["shap"]
        facts["score_gap"] = Figure(
            "the model’s average, compared", row.gap, "amount", beside=(row.share,), directed=True
        )
        facts["shap_part"] = Figure(
            "the part of it from this feature", row.share, "amount", beside=(row.gap,), directed=True
        )
    elif moves:
        row, cell, tables = moves[0], "proxy-use", ["neutralised"]
        facts |= {"moves": [_move(context, row)], **_moved(context, row, moves)}
    return context.finding(
        row,
        FeatureFacts(features=context.words.column(top.feature), **facts),
        kind="proxy",
        template="leak",
        severity="low",
        # Any predictor may differ by group. Only one that says nothing else is noted as a proxy.
        mechanisms=["undetermined" if top.predicts else "proxy"],
        features=[top.feature],
        evidence=evidence(MECHANISMS_NOTEBOOK, cell, *tables, "probe", "probe_importance"),
        row=_cells(row) if tables else [row.attribute, row.group],
    )


def driver_findings(context: Context, harmed: dict[str, str | None]) -> dict[str, Finding]:
    """By attribute: about its `harmed` group if any feature costs it, else about the largest move."""
    found = {name: rows for name, group in harmed.items() if (rows := _drivers(context, name, group))}
    return {name: _driver(context, rows, [*chain(*found.values())]) for name, rows in found.items()}


def _drivers(context: Context, attribute: str, harmed: str | None) -> list[Any]:
    rows = rows_of(context.diagnosis.neutralised, attribute=attribute)
    # A feature that understates a group predicts well too. It has a finding of its own.
    biased = rows_of(context.diagnosis.label_effects, attribute=attribute, reading="biased feature")
    blamed = {(name, row.reference) for row in biased for name in json.loads(row.features)}
    rows = [
        row for row in rows if row.role in ("driver", "unproven") and (row.feature, row.group) not in blamed
    ]
    rows = sorted(
        [row for row in rows if not row.joint] or rows, key=lambda row: (row.group != harmed, -row.move)
    )
    return [row for row in rows if (row.group, row.reference) == (rows[0].group, rows[0].reference)]


def _driver(context: Context, own: list[Any], all_drivers: list[Any]) -> Finding:
    """One step serves `all_drivers` drivers, so that it is asked for once."""

    def named(rows: Iterable[Any], role: str = "") -> str:
        return context.words.columns(_features(context, (row for row in rows if role in ("", row.role))), 12)

    lead, features = own[0], _features(context, own)
    unproven = any(row.role == "unproven" and not is_justified(row) for row in own)
    facts = FeatureFacts(
        features=context.words.columns(features, 4),
        moves=[_move(context, row) for row in own[:1] if not is_hidden(row)],
        justified=all(map(is_justified, own)),
        predictors=named(own, "driver"),
        unproven=named(own, "unproven"),
        to_check=named((row for row in all_drivers if not is_justified(row)), "unproven" if unproven else ""),
        **_moved(context, lead, own),
    )
    return context.finding(
        lead,
        facts,
        kind="driver",
        severity="medium" if unproven else "low",
        features=features,
        former_ids=[id_of("proxy", lead.attribute)],
        evidence=evidence(MECHANISMS_NOTEBOOK, "proxy-use", "neutralised"),
        row=_cells(lead),
    )
