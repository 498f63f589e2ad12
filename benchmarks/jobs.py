#!/usr/bin/env python3
"""Time whole jobs, from a table to the answer, beside the peers that a user would pick instead.

    python jobs.py [JOB ...] [--seed N] [--size FACTOR] [--limit SECONDS] [--mean R] [--least R]

Everything runs at its defaults. Each contender returns one number, and ogive's counts only if it
agrees with the first peer's that finished. A peer that passes the limit is taken to need just that.
Calls are warm, and the best of up to three. Commands are whole processes. R is any `Rscript` on
PATH that has the packages. Exits 1 if the geometric mean is under --mean, or any ratio under
--least.
"""

import argparse
import contextlib
import math
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import numpy as np
from job_list import JOBS, Command, Contender, Job, R

REPEAT_UNDER = 3.0  # seconds

R_TIMER = """
suppressMessages({{ {libraries} }})
d <- read.csv("data.csv", stringsAsFactors = TRUE)
for (i in 1:3) {{
  seconds <- system.time(value <- suppressMessages(suppressWarnings({{ {code} }})))[["elapsed"]]
  cat("timed", seconds, format(value, digits = 12), "\\n")
  if (seconds > {repeat_under}) break
}}
"""


class Run(NamedTuple):
    seconds: float
    value: float = math.nan
    trouble: str = ""


def rscript_with(packages: tuple[str, ...]) -> str:
    probe = "; ".join(f"library({name})" for name in packages) or "1"
    for folder in os.get_exec_path():
        path = Path(folder, "Rscript")
        if (
            path.exists()
            and not subprocess.run([path, "-e", probe], capture_output=True).returncode
        ):
            return str(path)
    raise ModuleNotFoundError(f"no Rscript has {', '.join(packages)}")


def r_runs(peer: R, limit: float) -> Iterator[Run]:
    libraries = "; ".join(f"library({name})" for name in peer.packages)
    Path("job.R").write_text(
        R_TIMER.format(libraries=libraries, code=peer.code, repeat_under=REPEAT_UNDER)
    )
    line = [rscript_with(peer.packages), "job.R"]
    done = subprocess.run(line, capture_output=True, text=True, timeout=limit + 30)
    if done.returncode:
        raise RuntimeError(done.stderr[-200:])
    for seconds, value in re.findall(r"timed (\S+) (\S+)", done.stdout):
        yield Run(float(seconds), float(value))


def command_call(command: Command, limit: float) -> Callable[[object], float]:
    program = rscript_with(command.packages) if command.line[0] == "Rscript" else sys.executable

    def call(_: object) -> float:
        line = [program, *command.line[1:]]
        done = subprocess.run(line, capture_output=True, text=True, timeout=limit)
        if done.returncode:
            raise RuntimeError(done.stderr[-200:])
        return command.answer(done.stdout)

    return call


def send_runs(contender: Contender, job: Job, limit: float, pipe: Connection) -> None:
    warnings.simplefilter("ignore")
    try:
        if isinstance(contender, R):
            for run in r_runs(contender, limit):
                pipe.send(run)
            return
        call = command_call(contender, limit) if isinstance(contender, Command) else contender
        for attempt in range(4):  # the first may import and compile
            start = time.perf_counter()
            value = float(call(job.table))
            pipe.send(run := Run(time.perf_counter() - start, value))
            if run.seconds > (REPEAT_UNDER if attempt else 10 * REPEAT_UNDER):
                return
    except subprocess.TimeoutExpired:
        pass
    except Exception as error:
        pipe.send(Run(math.inf, trouble=" ".join(f"{type(error).__name__}: {error}".split())[:160]))


def best_run(contender: Contender, job: Job, limit: float) -> Run:
    """In a child process, which is cut off once it is silent for too long."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=send_runs, args=(contender, job, limit, writer))
    child.start()
    writer.close()
    runs: list[Run] = []
    with contextlib.suppress(EOFError):
        while reader.poll(limit + 40 * isinstance(contender, R)):
            runs.append(reader.recv())
    child.kill()
    child.join()
    return min(runs, default=Run(limit, trouble="stopped at the limit"))


def ratio(name: str, job: Job, limit: float) -> float:
    """The fastest peer's time over ogive's; 0 where ogive fails or disagrees."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        if any(isinstance(peer, R | Command) for peer in job.peers.values()):
            job.table.to_csv("data.csv", index=False)
        ours = best_run(job.ours, job, limit)
        peers = {who: best_run(peer, job, limit) for who, peer in job.peers.items()}
    for who, run in {"ogive": ours, **peers}.items():
        print(f"  {who}: {run.seconds:.3g} s, {run.trouble or format(run.value, '.5g')}")
    fastest = min(run.seconds for run in peers.values())
    if math.isinf(fastest):
        sys.exit(f"{name}: no peer ran")
    answers = [run.value for run in peers.values() if not run.trouble]
    agrees = not ours.trouble and (not answers or job.accepts(ours.value, answers[0]))
    found = fastest / ours.seconds if agrees else 0.0
    print(f"{name}: fastest peer / ogive = {found:.2f}", flush=True)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--size", type=float, default=1.0, help="a factor on the rows")
    parser.add_argument("--limit", type=float, default=90)
    parser.add_argument("--mean", type=float, default=0.0)
    parser.add_argument("--least", type=float, default=0.0)
    args = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package starts from bytecode
    os.environ["PYTHONPYCACHEPREFIX"] = str(Path(tempfile.gettempdir(), "ogive-jobs-bytecode"))
    ratios = {
        name: ratio(name, JOBS[name](np.random.default_rng(args.seed), args.size), args.limit)
        for name in args.jobs
    }
    mean = math.prod(ratios.values()) ** (1 / len(ratios))
    short = [f"{name} {value:.2g}" for name, value in ratios.items() if value < args.least]
    print(f"geometric mean {mean:.1f}" + f"; short: {', '.join(short)}" * bool(short))
    sys.exit(mean < args.mean or bool(short))


if __name__ == "__main__":
    main()
