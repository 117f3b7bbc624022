"""How often a cause is named where it was planted, and where it was not.

    .venv/bin/python -m benchmarks.causes RESULTS.jsonl [--seeds 50] [--first-seed 0] [--only NAME,NAME]

Each audit is added to RESULTS as it ends, and is not repeated. It runs notebook 04's own cells, as
the tests do, but leaves out SHAP, slices and repairs, which name no cause.
"""

import argparse
import json
import tempfile
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from audit_lib import workbook as wb
from benchmarks.families import FAMILIES, Invented
from tests.explain.steps import decide, diagnose, measure_gaps
from tests.support import new_run

TREES = 300
CAUSES = (
    *("label_bias", "selective_labels", "biased_feature", "proxy"),
    *("direct_use", "threshold", "ranking", "missingness"),
)


def diagnosed(made: Invented, folder: Path, trees: int = TREES) -> tuple[list[Any], Any]:
    """The findings, and the run that holds their tables."""
    keys: dict[str, Any] = {"groups": ["side"], "label": "label", **made.keys}
    if made.table is not None:
        made.table.to_parquet(folder / "people.parquet")
        keys["data"] = str(folder / "people.parquet")
    measure_gaps(run := decide(new_run(folder, **keys), made.classifier))
    diagnose(run, trees=trees)
    return wb.find(run), run


def named(findings: list[Any]) -> tuple[set[tuple[str, str, str]], set[str]]:
    """Each cause that is named, with its attribute and victim; and the causes that are only raised.

    A finding that a label “may be” biased, or that a feature leaks but is idle, raises one.
    """
    causes, raised = set(), set()
    for finding in findings:
        for cause in set(finding.mechanisms) & set(CAUSES):
            if finding.kind in ("label", "proxy") and finding.severity not in ("critical", "high"):
                raised.add(cause)
            else:
                causes.add((cause, finding.attribute, finding.group))
    return causes, raised


def one_audit(family: str, seed: int, trees: int) -> dict[str, Any]:
    made = FAMILIES[family].make(np.random.default_rng([seed, zlib.crc32(family.encode())]))
    with tempfile.TemporaryDirectory() as folder:
        causes, raised = named(diagnosed(made, Path(folder), trees)[0])
    return {"family": family, "seed": seed, "named": sorted(causes), "raised": sorted(raised)}


def table_row(name: str, results: list[dict[str, Any]]) -> str:
    """A planted cause counts only against the right victim. Against anyone else it is named wrongly."""
    family = FAMILIES[name]
    right = {(cause, *family.victim) for cause in family.planted}
    found, wrong, raised = Counter[str](), Counter[str](), Counter[str]()
    for result in results:
        causes = set(map(tuple, result["named"]))
        found.update(cause for cause, *_ in causes & right)
        wrong.update({cause for cause, *_ in causes - right})
        raised.update(set(result["raised"]) - family.planted)
    cells = [
        ", ".join(f"`{cause}` {counts[cause]}" for cause in sorted(causes)) or "–"
        for counts, causes in ((found, family.planted), (wrong, wrong), (raised, raised))
    ]
    return f"| {family.about} | {len(results)} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default=",".join(FAMILIES))
    parser.add_argument("--trees", type=int, default=TREES, help="In the probe. Fewer save time.")
    arguments = parser.parse_args()
    names = arguments.only.split(",")
    arguments.results.touch()
    results = [json.loads(line) for line in arguments.results.read_text().splitlines()]
    done = {(result["family"], result["seed"]) for result in results}
    with threadpool_limits(1), arguments.results.open("a") as saved:
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
            for name in (name for name in names if (name, seed) not in done):
                results.append(one_audit(name, seed, arguments.trees))
                print(json.dumps(results[-1]), file=saved, flush=True)
    print("| Family | Audits | Planted, and named | Named wrongly | Only raised |\n|---|---|---|---|---|")
    for name in names:
        print(table_row(name, [result for result in results if result["family"] == name]))


if __name__ == "__main__":
    main()
