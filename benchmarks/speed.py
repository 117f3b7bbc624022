"""Measure the speed targets side by side, and check that the peers' rates equal ours.

`python benchmarks/speed.py [PART]... [--all-peers]`. Tables and the peers' environments are made once, in
benchmarks/.work/. The exit status is 1 if any rate differs.
"""

import argparse
import compileall
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from math import comb
from pathlib import Path
from statistics import median

from speed_parts import processes
from speed_parts.processes import Command, Cost, measured, side_by_side

HERE = Path(__file__).resolve().parent
ROOT, PARTS, WORK = HERE.parent, HERE / "speed_parts", HERE / ".work"
PYTHON = sys.executable
BIAS_AUDIT = Path(PYTHON).with_name("bias-audit")
MILLION = 1_000_000
# dalex rounds its rates to three places.
TOLERANCES = {"aequitas": 1e-12, "dalex": 0.0005 + 1e-12, "aif360": 1e-12, "fairlearn": 1e-12}

BARE_GROUP_BY = """
import duckdb, sys
duckdb.read_parquet(sys.argv[1]).aggregate("a0, a1, a2, label, decision, count(*)").fetchall()
"""
BARE_MEANS = """
import duckdb, sys
duckdb.read_parquet(sys.argv[1]).aggregate("a0, a1, a2, sum(weight), sum(weight * amount)").fetchall()
"""
BARE_MOMENTS = """
import duckdb, sys
rows = duckdb.read_parquet(sys.argv[1]).project("a0, a1, a2, weight AS w, amount AS x")
sums = ["w" + "*x" * power for power in range(5)] + ["w*w" + "*x" * power for power in range(3)]
rows.aggregate("a0, a1, a2, count(*), " + ", ".join(f"sum({one})" for one in sums)).fetchall()
"""
EMPTY_NOTEBOOKS = """
import nbformat, papermill, sys
for number in range(5):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("pass")])
    target = f"{sys.argv[1]}/{number}.ipynb"
    papermill.execute_notebook(notebook, target, kernel_name="python3", language="python")
"""

# The job, our cost, what it is compared with, the result, the target, and whether that is met.
Row = tuple[str, str, str, str, str, bool | None]


def table(rows: int, *, attributes: int = 3, features: int = 0, suffix: str = "parquet") -> Path:
    path = WORK / f"{rows}_rows_{attributes}_attributes_{features}_features.{suffix}"
    if not path.exists():
        say(f"Writing {path.name}")
        measured([PYTHON, PARTS / "tables.py", path, rows, attributes, features])
    return path


def peer_python(peer: str) -> Path:
    """fairlearn is a dependency already. The others each get an environment, from their pinned list."""
    if peer == "fairlearn":
        return Path(PYTHON)
    pins, home = PARTS / f"{peer}.txt", WORK / peer
    python, installed = home / "bin" / "python", home / "installed.txt"
    if not installed.exists() or installed.read_text() != pins.read_text():
        say(f"Installing {peer}")
        subprocess.run([PYTHON, "-m", "venv", "--clear", home], check=True)
        install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r", pins]
        subprocess.run(install, check=True, stdout=sys.stderr)
        installed.write_text(pins.read_text())
    return python


def check(path: Path, attributes: int = 3) -> Command:
    groups = ",".join(f"a{at}" for at in range(attributes))
    return [BIAS_AUDIT, "check", path, "--groups", groups, "--decision", "decision", "--label", "label"]


def run(folder: str, path: Path, features: int, **keys: object) -> Command:
    """A whole run on a table with features. Without a `score` among the keys, it trains a reference model."""
    params = Path(folder, f"{path.name}.yaml")
    names = [f"x{at}" for at in range(features)]
    params.write_text(json.dumps({"data": str(path), "label": "label", "features": names, **keys}))
    return [BIAS_AUDIT, "run", params, "--outputs", folder]


def default_run(folder: str) -> Command:
    return [BIAS_AUDIT, "run", ROOT / "params" / "loans.yaml", "--outputs", folder]


def peers(options: argparse.Namespace) -> Iterator[Row]:
    def timed(python: Path, library: str, rows: int, repeats: int) -> dict:
        cost = measured([python, PARTS / "in_memory.py", library, table(rows), repeats])
        return json.loads(cost.output.splitlines()[-1])

    def middle(turns: tuple[dict, ...]) -> dict:
        return turns[0] | {key: median(turn[key] for turn in turns) for key in ("seconds", "own_seconds")}

    for peer in TOLERANCES if options.all_peers else ["aequitas"]:
        slow = peer in ("aif360", "fairlearn")
        rows = options.slow_peer_rows if slow else MILLION
        sides = [(peer_python(peer), peer, rows, 1 if slow else options.repeats)]
        libraries, rounds = (("ours", "bare"), options.repeats) if peer == "aequitas" else (("ours",), 1)
        sides += [(Path(PYTHON), library, rows, max(3, options.repeats)) for library in libraries]
        # One process is done within a second, and so within one busy spell. Those with a target take turns.
        turns = [[timed(*side) for side in sides] for _ in range(rounds)]
        theirs, ours, *alone = map(middle, zip(*turns, strict=True))
        compared = require_equal(ours["rates"], theirs["rates"], peer)
        times = theirs["seconds"] / ours["seconds"]
        yield (
            f"`audit_lib.check`, {rows:,} rows in memory",
            f"{ours['seconds']:.2f} s",
            f"{peer}, {theirs['seconds']:.2f} s",
            f"{times:.1f} times as fast; {compared} rates equal",
            "12 times as fast" if peer == "aequitas" else "",
            times >= 12 if peer == "aequitas" else None,
        )
        if peer == "aequitas":
            bare = alone[0]["seconds"]
            over = ours["seconds"] / bare
            figures = f"{ours['seconds']:.2f} s", f"bare GROUP BY, {bare:.2f} s", f"{over:.2f} times"
            yield "The same, against DuckDB alone", *figures, "at most 1.6 times", over <= 1.6
            own = theirs["own_seconds"]
            job, result = "The same, with the peer's intersections made beforehand", own / ours["seconds"]
            yield (
                job,
                f"{ours['seconds']:.2f} s",
                f"{peer}, {own:.2f} s",
                f"{result:.1f} times as fast",
                "",
                None,
            )


def require_equal(ours: dict[str, list[float]], theirs: dict[str, list[float]], peer: str) -> int:
    if ours.keys() != theirs.keys():
        sys.exit(f"{peer} and we have different groups: {sorted(ours.keys() ^ theirs.keys())}")
    for group, rates in ours.items():
        if not all(abs(a - b) <= TOLERANCES[peer] for a, b in zip(rates, theirs[group], strict=True)):
            sys.exit(f"For {group}, {peer} gives {theirs[group]} and we give {rates}.")
    return sum(map(len, ours.values()))


def large(options: argparse.Namespace) -> Iterator[Row]:
    path = table(100 * MILLION)
    ours, bare = side_by_side(check(path), [PYTHON, "-c", BARE_GROUP_BY, path], repeats=options.repeats)
    yield against("`bias-audit check`, 100M rows of Parquet", ours, "bare GROUP BY", bare, 1.5, megabytes=500)
    path = table(100 * MILLION, features=1)
    flags = ["--groups", "a0,a1", "--by", "a2", "--amount", "amount", "--weight", "weight"]
    queries = ([PYTHON, "-c", query, path] for query in (BARE_MEANS, BARE_MOMENTS))
    ours, bare, moments = side_by_side([BIAS_AUDIT, "check", path, *flags], *queries, repeats=options.repeats)
    yield against(
        "The same, with amounts, weights and `by`", ours, "bare weighted means", bare, 1.5, megabytes=500
    )
    job = "The same, against DuckDB taking the sums that those intervals need"
    yield *against(job, ours, "bare sums of powers", moments, 1.5)[:4], "", None


def small(options: argparse.Namespace) -> Iterator[Row]:
    imports = [PYTHON, "-c", "import pandas, duckdb"]
    ours, bare = side_by_side(check(table(5000, suffix="csv")), imports, repeats=3 * options.repeats)
    yield against("`bias-audit check`, 5,000 rows of CSV", ours, "`import pandas, duckdb`", bare, 1.5)


def runs(options: argparse.Namespace) -> Iterator[Row]:
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        scored = {"groups": ["a0", "a1", "a2"], "score": "score", "threshold": 0.5}
        empty, default, ten_million = side_by_side(
            [PYTHON, "-c", EMPTY_NOTEBOOKS, folder],
            default_run(folder),
            run(folder, table(10 * MILLION, features=4), 4, **scored),
            repeats=options.run_repeats,
        )
    yield against("The default run", default, "five empty notebooks", empty, 3)
    job = "A run on 10M rows with scores and features"
    yield against(job, ten_million, "the default run", default, 2, megabytes=2000)


def earlier(options: argparse.Namespace) -> Iterator[Row]:
    """Against the checkout that `--earlier` names, in this environment."""
    if not options.earlier:
        return
    compileall.compile_dir(options.earlier / "audit_lib", quiet=1)

    def of(root: Path, command: Command) -> Command:
        return ["env", "-C", root, f"PYTHONPATH={root}", PYTHON, "-m", "audit_lib", *command[1:]]

    roots = ROOT, options.earlier.resolve()
    checks = (of(root, check(table(5000, suffix="csv"))) for root in roots)
    now, then = side_by_side(*checks, repeats=3 * options.repeats)
    yield against("`bias-audit check`, 5,000 rows of CSV", now, "the earlier release", then, 1)
    checks = (of(root, check(table(100 * MILLION))) for root in roots)
    now, then = side_by_side(*checks, repeats=options.repeats)
    yield against("`bias-audit check`, 100M rows of Parquet", now, "the earlier release", then, 1)
    in_memory = [PYTHON, PARTS / "in_memory.py", "ours", table(MILLION), options.repeats]
    turns = [
        [json.loads(measured(["env", f"PYTHONPATH={root}", *in_memory]).output)["seconds"] for root in roots]
        for _ in range(options.repeats)
    ]
    ours, theirs = map(median, zip(*turns, strict=True))
    figures = f"{ours:.3f} s", f"the earlier release, {theirs:.3f} s", f"{ours / theirs:.2f} times"
    yield "`audit_lib.check`, 1,000,000 rows in memory", *figures, "at most 1 times", ours <= theirs
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        now, then = side_by_side(
            *(of(root, default_run(folder)) for root in roots), repeats=options.run_repeats
        )
    yield against("The default run", now, "the earlier release", then, 1.3)


def wide(options: argparse.Namespace) -> Iterator[Row]:
    shapes = ((300, "parquet"), (300, "csv"), (1000, "parquet"))
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        default, parquet, text, widest = side_by_side(
            default_run(folder),
            *(run(folder, table(5000, features=n, suffix=kind), n, groups=["a0"]) for n, kind in shapes),
            repeats=options.run_repeats,
        )
    job = "A run on 5,000 rows and 300 features of"
    yield f"{job} Parquet", shown(parquet), "", "", "under 1,500 MB", parquet.megabytes < 1500
    yield against(f"{job} CSV", text, "the default run", default, 3)
    yield grown("A run on 1,000 features of Parquet", widest, "300 features", parquet, 1000 / 300)


def mortgages(options: argparse.Namespace) -> Iterator[Row]:
    data = ROOT.parent / "shared" / "data" / "hmda_pricing.zip"
    if not data.exists():
        say(f"Skipping the mortgages: {data} is missing.")
        return
    trials = []
    for _ in range(options.run_repeats):
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            trials.append(json.loads(measured([PYTHON, PARTS / "mortgages.py", data, folder]).output))
    refits = median(sum(trial["fits"]) for trial in trials)
    base = f"its {len(trials[0]['fits'])} refits, {refits:.2f} s"
    for job, key in (("A run on the mortgages", "whole"), ("Its search for a better model", "search")):
        seconds = median(trial[key] for trial in trials)
        times = seconds / refits
        yield job, f"{seconds:.2f} s", base, f"{times:.2f} times", "at most 3 times", times <= 3


def growth(options: argparse.Namespace) -> Iterator[Row]:
    base, longer, wider = side_by_side(
        check(table(10 * MILLION)),
        check(table(100 * MILLION)),
        check(table(10 * MILLION, attributes=10), 10),
        repeats=options.repeats,
    )
    more_attributes = (10 + comb(10, 2)) / (3 + comb(3, 2))
    for job, cost, most in (("ten times the rows", longer, 10), ("10 attributes", wider, more_attributes)):
        yield grown(f"`bias-audit check`, {job}", cost, "10M rows and 3 attributes", base, most)


def divided(options: argparse.Namespace) -> Iterator[Row]:
    jobs, people = WORK / "jobs.parquet", WORK / "people.parquet"
    if not people.exists():
        measured([PYTHON, PARTS / "divided.py", WORK])
    by_job, clustered, plain = side_by_side(
        [*check(jobs, 4), "--by", "job"],
        [*check(people, 2), "--cluster", "person"],
        check(people, 2),
        repeats=options.run_repeats,
    )
    job = "`bias-audit check`, 200,000 rows and four attributes, `by` 2,000 jobs"
    yield job, shown(by_job), "", "", "20 s and 1,500 MB", by_job.seconds <= 20 and by_job.megabytes <= 1500
    job = "`bias-audit check`, 3M rows with a `cluster` of 1M people"
    yield against(job, clustered, "without it", plain, 5)


def payroll(options: argparse.Namespace) -> Iterator[Row]:
    from pay import KEYS, workforce

    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        staff, params = Path(folder, "staff.csv"), Path(folder, "staff.yaml")
        workforce(0, 0.05, rows=100_000, jobs=200).to_csv(staff, index=False)
        params.write_text(json.dumps({"data": str(staff), **KEYS}))
        ours, default = side_by_side(
            [BIAS_AUDIT, "run", params, "--outputs", folder], default_run(folder), repeats=options.run_repeats
        )
    yield against("A run on 100,000 staff with 200 job codes", ours, "the default run", default, 2)


def history(options: argparse.Namespace) -> Iterator[Row]:
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        measured(default_run(folder))
        first = Path(folder, "latest").resolve()
        for copy in range(499):
            shutil.copytree(first, f"{first}-{copy}", copy_function=os.link)
        (cost,) = side_by_side([BIAS_AUDIT, "history", folder], repeats=options.run_repeats)
    yield (
        "`bias-audit history`, 500 copies of the default run",
        shown(cost),
        "",
        "",
        "10 s",
        cost.seconds <= 10,
    )


def grown(job: str, cost: Cost, name: str, base: Cost, most: float) -> Row:
    times, memory = cost.seconds / base.seconds, cost.megabytes / base.megabytes
    result = f"{times:.1f} times the time, {memory:.1f} times the memory"
    return (
        job,
        shown(cost),
        f"{name}, {shown(base)}",
        result,
        f"at most {most:.3g} times",
        max(times, memory) <= most,
    )


def against(job: str, ours: Cost, name: str, other: Cost, most: float, *, megabytes: int = 0) -> Row:
    times = ours.seconds / other.seconds
    target = f"at most {most} times" + f"; under {megabytes:,} MB" * bool(megabytes)
    met = times <= most and (not megabytes or ours.megabytes < megabytes)
    return job, shown(ours), f"{name}, {other.seconds:.2f} s", f"{times:.2f} times", target, met


def shown(cost: Cost) -> str:
    return f"{cost.seconds:.2f} s, {cost.megabytes:,.0f} MB"


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def main() -> None:
    every = (peers, large, small, runs, earlier, wide, mortgages, growth, divided, payroll, history)
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"Any of {', '.join(parts)}. Default: all.")
    parser.add_argument("--all-peers", action="store_true", help="Time dalex, aif360 and fairlearn too.")
    parser.add_argument("--slow-peer-rows", type=int, default=100_000, help="Rows for aif360 and fairlearn.")
    parser.add_argument("--earlier", type=Path, help="A checkout of an earlier release, to compare with.")
    parser.add_argument("--cpu", action="store_true", help="Time processes by CPU, for a busy machine.")
    parser.add_argument("--repeats", type=int, default=5, help="Timings of each check.")
    parser.add_argument("--run-repeats", type=int, default=3, help="Timings of each whole run.")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"choose from {', '.join(parts)}, not {', '.join(unknown)}")
    processes.BY_CPU = options.cpu
    WORK.mkdir(exist_ok=True)
    # An installed package has its bytecode; a checkout may not.
    compileall.compile_dir(ROOT / "audit_lib", quiet=1)
    before = os.getloadavg()[0]
    print("| Job | Ours | Compared with | Result | Target | Met |\n|---|---|---|---|---|---|", flush=True)
    for name in options.parts or parts:
        for *cells, met in parts[name](options):
            print(f"| {' | '.join(cells)} | {'' if met is None else 'yes' if met else 'no'} |", flush=True)
    print(
        f"\n{os.cpu_count()} cores, {platform.system()} on {platform.machine()}, Python "
        f"{platform.python_version()}. Load average {before:.1f} before and {os.getloadavg()[0]:.1f} after."
    )


if __name__ == "__main__":
    main()
