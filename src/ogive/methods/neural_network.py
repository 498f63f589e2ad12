"""The fit of a neural network: sigmoid hidden layers under a logistic output, with a ridge penalty.

The loss is not convex, so `solve.network` tries several random starts and keeps the best. The rows
must fit in memory.
"""

from ogive.inference.fit_description import NetworkEstimator
from ogive.inference.results import Fit
from ogive.methods.penalised import fit_of_solution
from ogive.methods.preparation.problem import Problem
from ogive.methods.preparation.request import Network
from ogive.solve.network import default_C, fit_network


def fit_neural_network(problem: Problem, method: Network) -> Fit:
    """Fit a network with the requested hidden layers, under the given `C` or a default one."""
    data = problem.data.in_memory
    C = float(method.C or default_C(data, method.hidden))
    solution = fit_network(
        data, method.hidden, C, problem.request.solver, method.restarts, method.seed
    )
    return fit_of_solution(problem, solution, NetworkEstimator(method.hidden, C), C)
