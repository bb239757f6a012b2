"""Measures the chosen rows and prints them. Exits 1 if a row failed; a missed target is only reported."""

import argparse
import compileall
import os
import resource
import shutil
import signal
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path

from benchmarks import BenchmarkError, chart, report
from benchmarks.rows import ROWS
from benchmarks.servers import NGINX, Lab, start_agent


def positive(kind):
    def number(text):
        if not kind(text) > 0:
            raise argparse.ArgumentTypeError("must be above 0")
        return kind(text)

    return number


def matches(row, pattern):
    return fnmatch(row.name, pattern) or fnmatch(row.name, f"{pattern}/*")


def parse_options():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", default=["*"], metavar="ROW", help="rows, groups such as send, or globs")
    parser.add_argument("--rounds", type=positive(int), default=5, help="samples of each side of a row (default: 5)")
    parser.add_argument("--seconds", type=positive(float), default=0.4, help="load in each sample (default: 0.4)")
    parser.add_argument("--litellm", type=os.path.abspath, metavar="VENV", help="LiteLLM's own virtual environment")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="also draw the rows that compare with nginx")
    parser.add_argument("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.litellm = options.litellm and Path(options.litellm)
    for pattern in options.only:
        if not any(matches(row, pattern) for row in ROWS):
            parser.error(f"no row matches {pattern}; the rows are {', '.join(row.name for row in ROWS)}")
    if options.litellm and not (options.litellm / "bin/litellm").exists():
        parser.error(f"{options.litellm} has no bin/litellm")
    if not (sys.platform == "linux" and NGINX and shutil.which("wrk") and len(os.sched_getaffinity(0)) > 1):
        parser.error("this needs Linux, two cores, nginx and wrk")
    return options


def leave_the_network():
    """Starts again in a network namespace that has only loopback, so that LiteLLM can reach nothing else."""
    script = 'PATH="$PATH:/usr/sbin" ip link set lo up && exec "$@"'
    again = [sys.executable, *sys.orig_argv[1:], "--in-namespace"]
    os.execvp("unshare", ["unshare", "--net", "--map-root-user", "sh", "-c", script, "sh", *again])


def measure(row, lab, rounds):
    """Each row has servers of its own, so that it gives the same figure alone as in a whole run."""
    with ExitStack() as cleanup:
        meters = [side(replace(lab, cleanup=cleanup)) for side in (row.subject, row.baseline) if side]
        samples = zip(*([meter.sample() for meter in meters] for _ in range(rounds)), strict=True)
    figures = [
        report.Figure(meter.label, meter.unit, meter.summary(taken))
        for meter, taken in zip(meters, samples, strict=True)
    ]
    if any(figure.amount <= 0 for figure in figures):
        raise BenchmarkError(f"too noisy to measure: {'; '.join(map(str, figures))}")
    return report.Result(row, *figures)


def run(lab, options):
    print(report.machine(options.litellm))
    print(f"- Method: median of {options.rounds} interleaved rounds, with {options.seconds} s of load in each\n")
    print(report.HEADER, flush=True)
    results, failed = [], False
    for row in ROWS:
        if not any(matches(row, pattern) for pattern in options.only):
            continue
        if row.needs_litellm and not options.litellm:
            print(report.line(row, "not run", "needs `--litellm`"))
            continue
        try:
            results.append(measure(row, lab, options.rounds))
            print(results[-1], flush=True)
        except Exception as error:  # whatever broke this row, the others can still be measured
            failed = True
            print(report.line(row, "**FAILED**", f"{type(error).__name__}: {error}"), flush=True)
    if options.chart:
        options.chart.write_text(chart.draw(results), encoding="utf-8")
    return 1 if failed else 0


def main():
    options = parse_options()
    if options.litellm and not options.in_namespace:
        leave_the_network()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped too
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    compileall.compile_dir(Path(find_spec("gateway").origin).parent, quiet=1)
    load_core, *_, proxy_core = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {load_core})
    with tempfile.TemporaryDirectory(prefix="a2a-benchmarks-") as directory, ExitStack() as cleanup:
        lab = Lab(cleanup, Path(directory), proxy_core, options.seconds, options.litellm)
        start_agent(lab)
        return run(lab, options)


if __name__ == "__main__":
    sys.exit(main())
