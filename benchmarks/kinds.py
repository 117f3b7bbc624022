"""False alarms and coverage for amounts, tiers, rankings, weights and estimated groups; segments and periods.

    .venv/bin/python benchmarks/kinds.py [--seeds 1000] [--only coverage,alarms,segments,periods]

Seeds are always 0, 1, 2 and so on. Everything goes through `audit_lib.check`.
"""

import argparse
import os
from collections.abc import Callable
from typing import Any

os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np
import pandas as pd

import audit_lib

# A fair table with about this many people a group, and its keys. Every true gap is 0.
Maker = Callable[[np.random.Generator, int], tuple[dict[str, Any], dict[str, Any]]]
_BATCH = 250


def _groups(people: int, ratio: int = 1) -> np.ndarray:
    return np.repeat(["A", "B"], [ratio * people, people])


def amounts(draw: str, ratio: int = 1, *, weighted: bool = False) -> Maker:
    def make(draws: np.random.Generator, people: int) -> tuple[dict[str, Any], dict[str, Any]]:
        group = _groups(people, ratio)
        amount, error = (getattr(draws, draw)(size=len(group)) for _ in range(2))
        rows = {
            "g": group,
            "amount": amount,
            "actual": amount - error,
            "w": draws.lognormal(0, 0.7, len(group)),
        }
        return rows, {"amount": "amount", "actual": "actual", "weight": "w" if weighted else None}

    return make


def levels(**keys: Any) -> Maker:
    def make(draws: np.random.Generator, people: int) -> tuple[dict[str, Any], dict[str, Any]]:
        label = draws.choice(["c", "b", "a"], 2 * people, p=[0.25, 0.4, 0.35])
        decision = np.where(draws.random(2 * people) < 0.6, label, draws.permutation(label))
        return {"g": _groups(people), "d": decision, "y": label}, {"decision": "d", "label": "y", **keys}

    return make


def decisions(**keys: Any) -> Maker:
    def make(draws: np.random.Generator, people: int) -> tuple[dict[str, Any], dict[str, Any]]:
        label = draws.random(2 * people) < 0.5
        rows = {"g": _groups(people), "y": label, "d": draws.random(2 * people) < 0.2 + 0.5 * label}
        return rows | {"w": draws.lognormal(0, 0.7, 2 * people)}, {"decision": "d", "label": "y", **keys}

    return make


def rankings(length: int, leaning: float) -> Maker:
    """Each list leans towards one group or the other at random."""

    def make(draws: np.random.Generator, people: int) -> tuple[dict[str, Any], dict[str, Any]]:
        lists = np.arange(2 * people) // length
        group = draws.permutation(_groups(people))
        score = draws.normal(size=2 * people) + leaning * draws.normal(size=people)[lists] * (group == "B")
        return {"g": group, "list": lists, "s": score}, {"score": "s", "list_id": "list", "top_k": 2}

    return make


def estimated(draws: np.random.Generator, people: int) -> tuple[dict[str, Any], dict[str, Any]]:
    chance = draws.beta(0.5, 0.5, 2 * people)
    rows = {"a": 1 - chance, "b": chance, "d": draws.random(2 * people) < 0.4}
    return rows, {"decision": "d", "probabilities": {"g": {"A": "a", "B": "b"}}}


_ROOT_E = np.exp(0.5)
_NORMAL = {"mean": 0, "mean_error": 0, "mae": np.sqrt(2 / np.pi), "rmse": 1}
_LOGNORMAL = {"mean": _ROOT_E, "mean_error": _ROOT_E, "mae": _ROOT_E, "rmse": np.e}
# name: the maker, and each metric's true value where it is known
KINDS: dict[str, tuple[Maker, dict[str, float]]] = {
    "normal amounts": (amounts("normal"), _NORMAL),
    "lognormal amounts": (amounts("lognormal"), _LOGNORMAL),
    "lognormal, ten to one": (amounts("lognormal", 10), _LOGNORMAL),
    "lognormal, weighted": (amounts("lognormal", weighted=True), _LOGNORMAL),
    "tiers": (levels(tiers=["c", "b", "a"]), {}),
    "classes": (levels(multiclass=True), {}),
    "weighted decisions": (decisions(weight="w"), {"selection_rate": 0.45, "tpr": 0.7, "fpr": 0.2}),
    "F1": (decisions(metrics=["f1"]), {"f1": 0.7 / 0.95}),
    "lists of 5": (
        rankings(5, 0),
        {"selection_rate": 0.4, "exposure": np.mean(1 / np.log2(np.arange(2, 7)))},
    ),
    "lists of 10 that lean": (rankings(10, 1), {}),
    "estimated groups": (estimated, {"selection_rate": 0.4}),
}


def coverage(seeds: int) -> None:
    """Each seed is a segment, so that one call measures many."""
    print("| Kind | Metric | People a group | Rate covered | Gap covered |\n|---|---|---|---|---|")
    for name, (make, truths) in KINDS.items():
        for people in (30, 100, 1000):
            rates, gaps = [], []
            for first in range(0, seeds, _BATCH):
                tables = []
                for seed in range(first, min(first + _BATCH, seeds)):
                    rows, keys = make(np.random.default_rng(seed), people)
                    rows |= {"list": rows["list"] + seed * people} if "list" in rows else {}
                    tables.append(pd.DataFrame(rows).assign(seed=seed))
                audit = audit_lib.check(
                    pd.concat(tables), groups=["g"], by=["seed"], reference={"g": "A"}, **keys
                )
                rates.append(audit.rates.query("segment.notna() and group == 'B'"))
                gaps.append(audit.gaps.query("segment.notna() and status.notna()"))
            own = pd.concat(rates)
            for metric, rows in pd.concat(gaps).dropna(subset="low").groupby("metric", sort=False):
                rate, truth = own[own["metric"] == metric], truths.get(metric)
                inside = (
                    ""
                    if truth is None
                    else f"{((rate['low'] <= truth) & (truth <= rate['high'])).mean():.1%}"
                )
                covered = ((rows["low"] <= 0) & (rows["high"] >= 0)).mean()
                print(f"| {name} | {metric} | {people:,} | {inside} | {covered:.1%} |", flush=True)


def alarms(seeds: int) -> None:
    print("| Kind | People a group | Failed |\n|---|---|---|")
    for name, (make, _) in KINDS.items():
        for people in (30, 100):
            made = (make(np.random.default_rng(seed), people) for seed in range(seeds))
            verdicts = [
                audit_lib.check(pd.DataFrame(rows), groups=["g"], **keys).verdict for rows, keys in made
            ]
            print(f"| {name} | {people} | {verdicts.count('do_not_deploy')} of {seeds} |", flush=True)


def segments(seeds: int) -> None:
    """Twenty segments of 1,200 rows, with a label."""
    for harm in (0.15, 0):
        named = blamed = 0
        for seed in range(seeds):
            draws = np.random.default_rng(seed)
            job, group, label = (
                np.arange(24_000) % 20,
                draws.choice(["A", "B"], 24_000),
                draws.random(24_000) < 0.5,
            )
            decision = draws.random(24_000) < 0.3 + 0.4 * label - harm * ((job == 7) & (group == "B"))
            rows = pd.DataFrame({"job": job, "g": group, "y": label, "d": decision})
            found = audit_lib.check(rows, groups=["g"], decision="d", label="y", by=["job"]).segments
            breached = found["segment"][found["standing"] == "breach"].tolist()
            named += breached[:1] == ["7"]
            blamed += bool(set(breached) - ({"7"} if harm else set()))
        print(f"A gap of {100 * harm:g} points: named first in {named} of {seeds}, a fair one in {blamed}")


def _months(seed: int, rows: int, drift: float) -> pd.DataFrame:
    """24 months. The drift begins with the 13th."""
    draws = np.random.default_rng(seed)
    month = np.repeat(np.arange(24), rows)
    group, label = draws.choice(["A", "B"], len(month), p=[0.6, 0.4]), draws.random(len(month)) < 0.5
    decision = draws.random(len(month)) < 0.3 + 0.4 * label - drift * ((month >= 12) & (group == "B"))
    table = pd.DataFrame(
        {"when": (2024 + month // 12) * 100 + month % 12 + 1, "g": group, "y": label, "d": decision}
    )
    return table.value_counts().rename("n").reset_index()


def periods(seeds: int) -> None:
    keys: dict[str, Any] = {"groups": ["g"], "decision": "d", "label": "y", "time": "when", "count": "n"}
    dated = 0
    for seed in range(seeds):
        moved = audit_lib.check(_months(seed, 2000, 0.15), **keys).changes.iloc[0]
        dated += moved["significant"] and moved["segment"] in ("2024-12", "2025-01", "2025-02")
    print(f"A drift of 15 points is dated within a month in {dated} of {seeds}", flush=True)
    for rows in (200, 2000):
        alarmed = 0
        for seed in range(seeds):
            table = _months(seed, rows, 0)
            looks = (
                audit_lib.check(table[table["when"] <= last], **keys) for last in sorted(set(table["when"]))
            )
            alarmed += any(
                one.verdict == "do_not_deploy" or one.changes["significant"].any() for one in looks
            )
        print(f"24 reruns on {rows:,} steady rows a month raise an alarm in {alarmed} of {seeds}", flush=True)


def main() -> None:
    studies = {"coverage": coverage, "alarms": alarms, "segments": segments, "periods": periods}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000)
    parser.add_argument("--only", default=",".join(studies))
    arguments = parser.parse_args()
    for name in arguments.only.split(","):
        studies[name](arguments.seeds)


if __name__ == "__main__":
    main()
