"""`bias-audit check`. The sentences that it prints are in the template `check.txt`."""

import argparse
import json
import os
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd

from audit_lib.api import check_with
from audit_lib.cli.terminal import add_flags, first_rows, given_flags
from audit_lib.errors import InputError
from audit_lib.explain.diagnosis import rows_of
from audit_lib.findings.gate import judge
from audit_lib.findings.names import leading_part
from audit_lib.findings.reasons import (
    cause_of_change,
    failing_pairs,
    held_back,
    move_text,
    pair_cells,
    pairs_key,
    strata_sentence,
)
from audit_lib.findings.templating import fill
from audit_lib.findings.wording import STANDINGS, Comparison, ratio_text, scope_of, worded
from audit_lib.measure.audit import Audit
from audit_lib.measure.harms import ranked_failures
from audit_lib.measure.intervals import koopman
from audit_lib.measure.rates import TIE_RULE
from audit_lib.measure.stratified import READINGS
from audit_lib.measure.sums import tuples
from audit_lib.measure.verdicts import DO_NOT_DEPLOY, VERDICTS
from audit_lib.measure.views import past_by
from audit_lib.params.decisions import CheckParams
from audit_lib.params.paths import anchored, is_yaml
from audit_lib.params.schema import Params
from audit_lib.params.validation import validated
from audit_lib.privacy.protect import hide_small_counts
from audit_lib.progress import tell
from audit_lib.text import sentences

# A check calls a model only to swap names.
_SWAP_KEYS = ("swap", "model", "features")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", help="A table of decisions, or a params file that names one.")
    parser.add_argument("--json", action="store_true", help="Print every table as JSON.")
    parser.add_argument(
        "--gate",
        action="store_true",
        help="Exit 1 on a significant gap that exceeds its limit (see --gate-on).",
    )
    add_flags(parser, CheckParams, CheckParams.model_fields)
    add_flags(parser, Params, _SWAP_KEYS)


def main(arguments: argparse.Namespace) -> int:
    params = _params(arguments)
    audit = hide_small_counts(check_with(params.data, params), params)
    if arguments.json:
        print(json.dumps(audit.to_dict(), allow_nan=False))
    else:
        print(_text(audit, params).rstrip())
    for warning in audit.warnings:
        tell(f"Warning: {warning}")
    return _gate(audit, params) if arguments.gate else 0


def _params(arguments: argparse.Namespace) -> CheckParams:
    given = given_flags(arguments, Params)
    if is_yaml(arguments.file or ""):
        from audit_lib.params.files import load_params

        return load_params(arguments.file, overrides=given)
    if "swap" in given:
        return validated(Params, anchored({"data": arguments.file, **given}, Path.cwd()))
    if stray := given.keys() & _SWAP_KEYS:
        raise InputError(
            f"--{min(stray)} is for --swap. To audit a model on its own rows, use `bias-audit run`."
        )
    return validated(CheckParams, {"data": arguments.file, **given})


def _gate(audit: Audit, params: CheckParams) -> int:
    """A check has no findings, so it is gated on its comparisons."""
    gate = judge(audit, params, params.gate_on)
    if getattr(params, "waivers", None):
        tell("Warning: waivers name findings, so only `bias-audit run` applies them.")
    if not gate.passed:
        tell(sentences(f"The gate failed (gate_on: {params.gate_on}).", audit.untested))
    if os.environ.get("GITHUB_STEP_SUMMARY"):
        from audit_lib.run.gate import add_to_ci_page, gate_summary

        name = PurePath(str(params.data).partition("?")[0]).name
        outcome = {"verdict": audit.verdict, "summary": audit.favourable}
        add_to_ci_page(gate_summary(gate, name=name, gate_on=params.gate_on, **outcome))
    return int(not gate.passed)


def _text(audit: Audit, params: CheckParams) -> str:
    """The judged comparisons, worst first, then the verdicts."""
    lead = leading_part(audit, params)[0]
    failures = ranked_failures(lead, params)
    shown, worst = _worst_first(audit, failures, params), next(iter(tuples(failures)), None)
    header = ["attribute", "group", "against", "measure", "rates", "gap", "95% interval", "result"]
    # A pair of attributes need not pass, so it is named only where it fails the audit.
    named = {
        name: one for name, one in audit.verdicts.items() if name in params.groups or one == DO_NOT_DEPLOY
    }
    singles = lead.all_rates.drop_duplicates(["attribute", "group"])
    singles = singles[singles["attribute"].isin(params.groups) & ~singles["unspecified"]]
    strata = [row for row in tuples(audit.stratified) if row.attribute in params.groups]
    return fill(
        "check.txt",
        audit=audit,
        params=params,
        table=shown and first_rows(header, [_line(row, params) for row in shown], right={4, 5, 6}),
        scales={row.scale for row in shown},
        verdicts={verdict: [name for name in named if named[name] == verdict] for verdict in VERDICTS},
        worst=worst,
        ratios_to_reference=worst and _ratios_to_reference(audit, worst),
        tied=any((sizes == sizes.max()).sum() > 1 for _, sizes in singles.groupby("attribute")["people"]),
        tie_rule=TIE_RULE,
        strata=sorted(strata, key=lambda row: READINGS.index(row.reading)),
        **_matched_pairs(audit.twins, params),
        **{one.__name__: one for one in (held_back, move_text, cause_of_change, strata_sentence)},
    )


def _worst_first(audit: Audit, failures: pd.DataFrame, params: CheckParams) -> list[Any]:
    """The comparisons that are worth a line. Failing groups keep their order in `failures`."""
    harmed = list(dict.fromkeys(zip(failures["attribute"], failures["group"], strict=True)))
    place, standings = {who: at for at, who in enumerate(harmed)}, list(STANDINGS)

    def order(row: Any) -> tuple:
        in_segment, who = (
            isinstance(row.segment, str),
            (row.attribute, row.group if row.worse else row.reference),
        )
        rank = place.get(who, 0) if row.standing == "breach" and not in_segment else 0
        pair = row.attribute not in params.groups
        return standings.index(row.standing), in_segment, rank, pair, row.status != "critical", -row.past_by

    # A segment or a pool is shown only where it fails. There can be hundreds of thousands of those.
    table = audit.all_comparisons
    in_segment = table["segment"].notna() & ~(table["single"] & table["segment"].isin(params.stages))
    table = table[~(in_segment | (table["role"] == "pooled")) | (table["standing"] == "breach")]
    rows = tuples(table.assign(past_by=np.nan_to_num(past_by(table))))
    return sorted((row for row in rows if _is_shown(row, audit, params)), key=order)


def _is_shown(row: Any, audit: Audit, params: CheckParams) -> bool:
    """A range is shown only where it adds to the gaps."""
    if not isinstance(row.standing, str) or row.group == row.reference:
        return False
    if row.kind != "range":
        return True
    among_others = audit.references.get(row.attribute) not in (row.group, row.reference) and not scope_of(row)
    apart = among_others or params.limits.parity(row.metric) is not None
    return apart and row.standing in ("breach", "unconfirmed", "unsettled")


def _line(row: Comparison, params: CheckParams) -> list[str]:
    said = worded(row, params)
    figures = [" v ".join(said.sides) or said.withheld, said.size, "" if said.withheld else said.interval]
    result = said.result.upper() if row.standing == "breach" else said.result
    if row.standing == "breach" and not row.past_limit:
        result += " (may be within it)"
    return [row.attribute, row.group, row.reference, said.measure, *figures, result]


def _ratios_to_reference(audit: Audit, worst: Any) -> list[tuple[str, str]]:
    """How often the group had a positive and a negative decision, over the reference, with the intervals."""
    ratios, gaps = [], audit.within().comparisons
    own_rows = gaps[(gaps["attribute"] == worst.attribute) & (gaps["group"] == worst.group)]
    for row in rows_of(own_rows, kind="gap", truth="label", metric="selection_rate"):
        if 0 < row.reference_value < 1 and row.group_value >= 0:
            rates, sizes = (
                np.array([row.group_value, row.reference_value]),
                (row.group_effective, row.reference_effective),
            )
            for own, base in (rates, 1 - rates):
                ends = koopman(own * sizes[0], sizes[0], base * sizes[1], sizes[1])
                size, low, high = (
                    ratio_text(float(one), digits=2 if own > base else 3) for one in (own / base, *ends)
                )
                ratios.append((size, f"{low} to {high}"))
    return ratios


def _matched_pairs(pairs: pd.DataFrame, params: CheckParams) -> dict[str, Any]:
    if pairs.empty:
        return {"pairs": ""}
    header = ["attribute", "group", "reference", "sets", "against", "in favour", "shift", "result"]
    rows = [
        [
            f"{row.attribute} in {row.segment}" if isinstance(row.segment, str) else row.attribute,
            *(row.group, row.reference, *pair_cells(row, params)),
        ]
        for row in tuples(pairs)
    ]
    lines = [pairs_key(params, shift=pairs["shift"].notna().any()), *failing_pairs(pairs, params)[:10]]
    return {"pairs": first_rows(header, rows, right={3, 4, 5, 6}), "pair_lines": lines}
