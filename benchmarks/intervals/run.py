"""How often 95% intervals hold the truth, at the defaults and under `classical=True`.

    python benchmarks/intervals/run.py [--studies N] [--only PART_OF_A_NAME] [--verbose]

It prints a row of a Markdown table for each design, with the coverage of its worst interval. The
exit status is 1 if that is under 92% at the defaults.
"""

import argparse
import multiprocessing
import os
import sys
import warnings

os.environ["OMP_NUM_THREADS"] = "1"  # each core takes its own studies

import numpy as np
from designs import DESIGNS

import ogive

LEAST = 0.92


def outcomes(job):
    """For one study, whether each interval covers: 1, 0, or NaN if it is not given."""
    number, seed, classical = job
    design = DESIGNS[number]
    table = design.draw(np.random.default_rng([seed, *design.name.encode()]))
    with warnings.catch_warnings(action="ignore", category=ogive.DataWarning):
        try:
            analysis = ogive.fit(design.formula, table, classical=classical, **design.options)
        except ogive.InputError:
            return [np.nan] * len(design.targets)
        return [target.covers(analysis, design) for target in design.targets]


def simulate(pool, number, studies, classical):
    """Each interval's coverage where it is given, and the share of studies that give it."""
    jobs = [(number, seed, classical) for seed in range(studies)]
    covered = np.array(pool.map(outcomes, jobs, chunksize=25), float)
    given = np.isfinite(covered).sum(axis=0)
    return np.nansum(covered, axis=0) / np.where(given, given, np.nan), given / studies


def cell(coverage, given):
    if not given.any():
        return "withheld"
    worst = f"{np.nanmin(coverage):.1%}"
    return worst if given.min() > 0.995 else f"{worst}, given in {given.min():.0%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--studies", type=int, help="of each design, in place of its own number")
    parser.add_argument("--only", action="append", metavar="PART", help="may be repeated")
    parser.add_argument("--verbose", action="store_true", help="give every interval's coverage")
    parser.add_argument("--defaults", action="store_true", help="leave out classical=True")
    parser.add_argument("--processes", type=int)
    arguments = parser.parse_args()
    print("| Design | Intervals | Studies | Default | `--classical` |\n|---|---|--:|--:|--:|")
    short = 0
    with multiprocessing.get_context("spawn").Pool(arguments.processes) as pool:
        for number, design in enumerate(DESIGNS):
            if not any(part in design.name for part in arguments.only or [""]):
                continue
            studies = arguments.studies or design.studies
            sides = [False] if arguments.defaults else [False, True]
            results = [simulate(pool, number, studies, classical) for classical in sides]
            kinds = ", ".join(dict.fromkeys(target.kind for target in design.targets))
            cells = " | ".join(cell(*result) for result in results)
            print(f"| {design.name} | {kinds} | {studies:,} | {cells} |", flush=True)
            short += bool((results[0][0] < LEAST).any())
            for k, target in enumerate(design.targets if arguments.verbose else ()):
                each = (cell(coverage[[k]], given[[k]]) for coverage, given in results)
                print(f"    {target.name}: {' | '.join(each)}", flush=True)
    return 1 if short else 0


if __name__ == "__main__":
    sys.exit(main())
