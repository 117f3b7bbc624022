"""Time and error rates of the de-identification audit: `python benchmarks/spans.py [time|alarms|repeats]`."""

import argparse
import json
import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from audit_lib import fairness_report
from audit_lib.measure.rates import group_rates
from audit_lib.measure.verdicts import compare
from audit_lib.params.schema import Params
from audit_lib.spans.coverage import cover
from audit_lib.spans.models import predict
from audit_lib.spans.rates import failures, span_sums
from audit_lib.spans.suite import golden_documents, read_suite

WEAK = "Yoruba"


def masks(documents: list[dict], chance: Callable[[str], float], rng: random.Random) -> list[dict]:
    """A masker that fails on a document by its group's chance, and then misses or cuts most names in it."""
    predictions = []
    for document in documents:
        spans = document["gold_spans"]
        fails = rng.random() < chance(spans[0]["metadata"]["group"])
        kept = [(span, rng.choice([0, 0, 0.5, 1]) if fails else 1) for span in spans]
        cut = [
            (span["start"], span["start"] + round(share * (span["end"] - span["start"])))
            for span, share in kept
        ]
        predictions.append({"id": document["id"], "spans": [pair for pair in cut if pair[0] < pair[1]]})
    return predictions


def repeated(count: int) -> list[dict]:
    golden = golden_documents()
    return [golden[number % len(golden)] | {"id": str(number)} for number in range(count)]


def filled(design: str, rng: random.Random, groups: str = "ab", weak: float = 0.2) -> tuple[dict, list[dict]]:
    """Masks and gold for a suite whose names, and in some designs templates, get a group by lot.

    A fifth of the names are hard, or in the group `a`, `weak` of them. So are a fifth of the templates.
    A hard name leaks 9 times in 10, a name in a hard template half the time, and any other 1 time in 50.
    """
    names = {f"N{number} S{number}": rng.choice(groups) for number in range(50 * len(groups))}
    hard = {name: rng.random() < (weak if group == "a" else 0.2) for name, group in names.items()}
    templates = {number: rng.choice(groups) for number in range(100 if "own" in design else 32)}
    tricky = {number: rng.random() < 0.2 for number in templates}
    if design == "paired words":
        words = {
            f"{kind}{group}{n}": rng.random() < 0.1 for kind in "NS" for group in groups for n in range(12)
        }
        names = {f"N{own}{i} S{own}{j}": own for own in groups for i in range(12) for j in range(12)}
        hard = {name: any(words[word] for word in name.split()) for name in names}
    masks, gold = {}, []
    for rank, (name, group) in enumerate(names.items(), 1):
        allowed = [number for number, own in templates.items() if "own" not in design or own == group]
        uses = {"every template": 32, "paired words": 1, "a few names dominate": 1 + 200 // rank}.get(
            design, 6
        )
        for number in allowed if design == "every template" else rng.choices(allowed, k=uses):
            own, span = str(len(gold)), (0, len(name), "PERSON")
            gold.append({"id": own, "text": f"{name} is in note {number}.", "group": group, "spans": [span]})
            masks[own] = (
                [] if rng.random() < (0.9 if hard[name] else 0.5 if tricky[number] else 0.02) else [span]
            )
    return masks, gold


def alarmed(masks: dict, gold: list[dict], cluster: str | None) -> bool:
    """The steps of notebooks 01 to 03, as far as the gaps."""
    params = Params(gold="suite", cluster=cluster)
    suite = read_suite(gold, params)
    sums = span_sums(cover(suite, predict(masks, suite, params), params))
    return not failures(compare(group_rates(sums, params), params)).empty


def repeats(seeds: int) -> None:
    print(f"Of seeds 0 to {seeds - 1}: audits with a gap beyond chance, by the value of `cluster`")
    settings = {"default": None, "template,text": "template,text", "document": "document"}
    print(f"{'design':<22}groups  hard in a" + "".join(f"{name:>15}" for name in settings))
    designs = ("every template", "random templates", "own templates", "paired words", "a few names dominate")
    cases = [*((design, "ab", 0.2) for design in designs), ("random templates", "abcd", 0.2)]
    for design, groups, weak in [*cases, ("random templates", "ab", 0.6)]:
        found = dict.fromkeys(settings, 0)
        for seed in range(seeds):
            suite = filled(design, random.Random(seed), groups, weak)
            for name, cluster in settings.items():
                found[name] += alarmed(*suite, cluster)
        counts = "".join(f"{count:>15}" for count in found.values())
        print(f"{design:<22}{len(groups):>6}{weak:>11.0%}{counts}", flush=True)


def timing() -> None:
    fairness_report("example", "golden")
    print("documents  CPU seconds  microseconds a document")
    for count in (1_000, 10_000, 50_000, 100_000):
        documents = repeated(count)
        with tempfile.TemporaryDirectory() as folder:
            gold, saved = Path(folder, "gold.jsonl"), Path(folder, "masks.jsonl")
            for path, records in (
                (gold, documents),
                (saved, masks(documents, lambda _: 0.1, random.Random(0))),
            ):
                path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
            start = time.process_time()
            fairness_report(saved, gold)
            seconds = time.process_time() - start
        print(f"{count:>9,}  {seconds:>11.2f}  {1e6 * seconds / count:>23.0f}")


def alarms(seeds: int) -> None:
    print(
        f"Of seeds 0 to {seeds - 1}: audits that name the weak group, that name another, that fail the gate"
    )
    print("a group  others fail  weak fails  named  another  gate")
    cases = [
        (60, 0.03, 0.03),
        (60, 0.1, 0.1),
        (60, 0.4, 0.4),
        (300, 0.1, 0.1),
        (60, 0.1, 0.3),
        (60, 0.1, 0.5),
        (300, 0.1, 0.3),
    ]
    for size, usual, weak in cases:
        documents = repeated(6 * size)
        named = another = gate = 0
        for seed in range(seeds):
            saved = masks(documents, lambda group: weak if group == WEAK else usual, random.Random(seed))  # noqa: B023
            # Past 60 a group the names repeat, but here each document fails on its own.
            report = fairness_report(saved, documents, cluster="document" if size > 60 else None)
            found = set(failures(report.comparisons)["worse_group"])
            planted = {WEAK} if weak > usual else set()
            named += bool(found & planted)
            another += bool(found - planted)
            gate += not report.passed
        print(f"{size:>7}  {usual:>11.0%}  {weak:>10.0%}  {named:>5}  {another:>7}  {gate:>4}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["time", "alarms", "repeats"])
    parser.add_argument("--seeds", type=int, default=200)
    arguments = parser.parse_args()
    timing() if arguments.what == "time" else {"alarms": alarms, "repeats": repeats}[arguments.what](
        arguments.seeds
    )
