"""How often a payroll gets a finding of an unexplained gap, where there is none and where one is planted.

    .venv/bin/python benchmarks/pay.py [--seeds 200]

Seeds are always 0, 1, 2 and so on. Pay is curved in experience, and women have less of it and lower grades.
"""

import argparse
import os

os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np
import pandas as pd

import audit_lib

KEYS = {"groups": ["sex"], "amount": "pay", "controls": ["experience", "grade", "job"]}
IN_PARTS = {"groups": ["sex", "race"], "by": ["job"]}
# Each row's name, its gap, the only job that has it, and further keys.
CASES = [
    ("0%", 0, None, {}),
    ("5%", 0.05, None, {}),
    ("0%, also by race and in each of 8 jobs", 0, None, IN_PARTS),
    ("The same, with 5% in one job", 0.05, 0, IN_PARTS),
]


def workforce(
    seed: int, gap: float, only: int | None = None, rows: int = 2000, jobs: int = 8
) -> pd.DataFrame:
    draws = np.random.default_rng(seed)
    woman, job = draws.random(rows) < 0.45, draws.integers(0, jobs, rows)
    experience = np.round(40 * draws.beta(np.where(woman, 1.5, 2.2), 2.5))
    grade = np.clip(np.round(draws.normal(2.5 + experience / 30 - 0.3 * woman, 1)), 1, 6)
    logs = 0.045 * experience - 0.0009 * experience**2 + 0.12 * grade + draws.normal(0, 0.15, jobs)[job]
    pay = (
        22_000 * np.exp(logs + draws.normal(0, 0.1, rows)) * (1 - gap * woman * (only is None or job == only))
    )
    people = {"sex": np.where(woman, "women", "men"), "experience": experience, "grade": grade}
    people["race"] = draws.choice(["a", "b", "c"], rows, p=[0.5, 0.3, 0.2])
    return pd.DataFrame(people | {"job": [f"J{one}" for one in job], "pay": pay.round()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    seeds = range(parser.parse_args().seeds)
    print("| Unexplained gap | Fails | Cannot say | Passes |\n|---|---|---|---|")
    for name, gap, only, keys in CASES:
        verdicts = [audit_lib.check(workforce(seed, gap, only), **KEYS | keys).verdict for seed in seeds]
        shares = (verdicts.count(one) / len(seeds) for one in ("do_not_deploy", "cannot_say", "no_gap_found"))
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    main()
