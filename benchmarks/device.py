"""Time fits on a GPU beside its peers, and beside the same machine's CPU. It needs PyTorch.

    python benchmarks/device.py [WORKLOAD ...] [--without-cpu]

A fit counts once its objective, in double precision, is within a relative 1e-6 of the minimum. A
peer gets the better of float32 and an untimed float64 copy. scikit-learn gets the loosest
tolerance that counts, and PyTorch's L-BFGS is stopped at the first evaluation that counts.
"""

import argparse
import math
import os
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

os.environ["SCIPY_ARRAY_API"] = "1"  # scikit-learn requires it before SciPy is imported

import sklearn
import torch
from measure import best_time
from sklearn import linear_model
from torch.nn import functional

import ogive

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ACCURACY = 1e-6
MOST_ITERATIONS = 1000
TOLERANCES = [10 ** (-exponent / 2) for exponent in range(6, 17)]


@dataclass(frozen=True)
class Workload:
    X: torch.Tensor
    y: torch.Tensor
    C: float = 1.0

    def objective(self, X, slopes, intercepts):
        """The summed log-loss plus the ridge, in the precision of X."""
        scores = functional.linear(X, slopes, intercepts)
        if len(slopes) == 1:
            loss = functional.binary_cross_entropy_with_logits(
                scores[:, 0], self.y.to(X.dtype), reduction="sum"
            )
        else:
            loss = functional.cross_entropy(scores, self.y, reduction="sum")
        return loss + slopes.square().sum() / (2 * self.C)


def normal(*shape):
    return torch.randn(shape, device=DEVICE)


def correlated(rows, columns, decay):
    """Unit-variance columns whose singular values fall off as rank ** -decay."""
    rotation = torch.linalg.qr(normal(columns, columns)).Q
    mixing = torch.arange(1, columns + 1, device=DEVICE)[:, None] ** -decay * rotation
    return normal(rows, columns) @ (mixing / mixing.norm(dim=0))


def labels(X, strength, classes=2):
    """Draws from a logit whose linear predictors have about the standard deviation `strength`."""
    scores = X @ normal(X.shape[1], classes)
    scores *= strength / scores.std() / (math.sqrt(2) if classes == 2 else 1)
    return (scores - torch.empty_like(scores).exponential_().log()).argmax(dim=1)


def tall(rows=5_000_000):
    """5,000,000 × 100"""
    X = correlated(rows, 100, decay=0.5)
    return Workload(X, labels(X, 2.0))


def raw(rows=2_000_000):
    """2,000,000 × 50, in mixed units"""
    X = correlated(rows, 50, decay=0.7)
    y = labels(X, 1.5)
    return Workload((X + 2 * normal(50)) * 10 ** normal(50), y)


def wide(rows=200_000):
    """200,000 × 2,000"""
    X = correlated(rows, 2000, decay=0.6)
    return Workload(X, labels(X, 4.0))


def genes(rows=2000):
    """2,000 × 50,000"""
    loadings = normal(30, 50_000) * torch.arange(1, 31, device=DEVICE)[:, None] ** -0.7
    X = normal(rows, 30) @ loadings + normal(rows, 50_000)
    return Workload(X, labels(X[:, :40], 4.0), C=0.1)


def classes(rows=1_000_000):
    """1,000,000 × 100, ten classes"""
    X = correlated(rows, 100, decay=0.6)
    return Workload(X, labels(X, 2.5, classes=10))


def probe(rows=200_000, n_classes=100):
    """200,000 × 768 unit-length embeddings, 100 classes"""
    y = torch.arange(rows, device=DEVICE) % n_classes
    X = 0.2 * correlated(n_classes, 768, decay=0.6)[y] + correlated(rows, 768, decay=0.6)
    return Workload(functional.normalize(X + normal(768) / 2), y, C=100.0)


def small(rows=10_000):
    """10,000 × 20"""
    X = correlated(rows, 20, decay=0.5)
    return Workload(X, labels(X, 2.0))


WORKLOADS = {make.__name__: make for make in (tall, raw, wide, genes, classes, probe, small)}


def timed(job, repeats=3):
    """The least seconds that a job takes, with all that it has queued on the GPU."""

    def finished():
        result = job()
        torch.get_device_module(DEVICE).synchronize()
        return result

    return best_time(finished, repeats)


class Reached(Exception):
    """PyTorch's optimiser has no other way to be stopped from outside."""


class Race:
    """The methods give seconds, which are infinite for a peer that falls short."""

    def __init__(self, workload):
        self.workload = workload
        self.double = workload.X.double()
        self.tightest = ogive.LogisticRegression(C=workload.C, tol=1e-13)
        self.tightest.fit(workload.X, workload.y)
        self.least = self.value(self.tightest.coef_, self.tightest.intercept_)
        #: By type of X, the loosest tolerance at which scikit-learn counted on the GPU.
        self.tolerances = {}

    def value(self, slopes, intercepts):
        coefficients = (torch.as_tensor(part).to(self.double) for part in (slopes, intercepts))
        with torch.no_grad():
            return self.workload.objective(self.double, *coefficients).item()

    def counts(self, slopes, intercepts):
        excess = self.value(slopes, intercepts) / self.least - 1
        assert excess > -1e-9, "a fit is below the supposed minimum"
        return excess <= ACCURACY

    def ogive(self, X, y):
        estimator = ogive.LogisticRegression(C=self.workload.C)
        seconds, model = timed(partial(estimator.fit, X, y))
        assert model.converged_
        assert self.counts(model.coef_, model.intercept_)
        return seconds

    def scikit_learn(self, X, y, tolerances, repeats=3):
        for tol in tolerances:
            estimator = linear_model.LogisticRegression(
                C=self.workload.C, tol=tol, max_iter=MOST_ITERATIONS
            )
            fit = partial(estimator.fit, X, y)
            with sklearn.config_context(array_api_dispatch=torch.is_tensor(X)):
                seconds, model = timed(fit, 1)
                if self.counts(model.coef_, model.intercept_):
                    self.tolerances[X.itemsize] = tol
                    return seconds if repeats == 1 else timed(fit, repeats)[0]
            if model.n_iter_[0] >= MOST_ITERATIONS:
                break
        return math.inf

    def pytorch(self, X):
        def descend(should_stop):
            slopes = X.new_zeros(self.tightest.coef_.shape, requires_grad=True)
            intercepts = X.new_zeros(len(slopes), requires_grad=True)
            optimiser = torch.optim.LBFGS(
                [slopes, intercepts],
                max_iter=MOST_ITERATIONS,
                tolerance_grad=0,
                tolerance_change=1e-14,
                history_size=10,
                line_search_fn="strong_wolfe",
            )
            evaluations = 0

            def closure():
                nonlocal evaluations
                evaluations += 1
                if should_stop(evaluations, slopes.detach(), intercepts.detach()):
                    raise Reached
                optimiser.zero_grad()
                mean = self.workload.objective(X, slopes, intercepts) / len(X)
                mean.backward()
                return mean

            with suppress(Reached):
                optimiser.step(closure)
                return None
            return evaluations

        needed = descend(lambda _, slopes, intercepts: self.counts(slopes, intercepts))
        if needed is None:
            return math.inf
        return timed(partial(descend, lambda evaluations, *_: evaluations == needed))[0]


def row(name, with_cpu):
    torch.manual_seed(0)
    race = Race(workload := WORKLOADS[name]())
    copies = workload.X, race.double
    seconds = race.ogive(workload.X, workload.y)
    others = [
        min(race.scikit_learn(X, workload.y, TOLERANCES) for X in copies),
        min(race.pytorch(X) for X in copies),
    ]
    if with_cpu:
        y = workload.y.cpu().numpy()
        others.append(race.ogive(workload.X.cpu().numpy(), y))
        # The same method takes the same steps on a CPU, where the search would take minutes.
        size = min(race.tolerances, default=None)
        X = (workload.X if size == 4 else race.double).cpu().numpy()
        tolerances = [tol for tol in TOLERANCES if tol <= race.tolerances.get(size, 0)]
        others.append(race.scikit_learn(X, y, tolerances[:2], repeats=1))
    ratios = ["short" if math.isinf(other) else f"{other / seconds:.1f}" for other in others]
    return [f"`{name}`", WORKLOADS[name].__doc__, f"{seconds:.3f}", *ratios]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--without-cpu", action="store_true")
    arguments = parser.parse_args()
    if DEVICE == "cpu":
        parser.error("PyTorch finds no GPU.")
    warnings.simplefilter("ignore", sklearn.exceptions.ConvergenceWarning)
    print(f"{torch.cuda.get_device_name()}, {os.cpu_count()} cores")
    print(f"PyTorch {torch.__version__}, scikit-learn {sklearn.__version__}")
    print("Workload | Shape | ogive, s | scikit-learn | PyTorch | ogive, CPU | scikit-learn, CPU")
    for name in arguments.workloads or WORKLOADS:
        print(" | ".join(row(name, not arguments.without_cpu)), flush=True)


if __name__ == "__main__":
    main()
