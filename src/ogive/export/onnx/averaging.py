"""`model.averaging` in ONNX: the log-odds of a risk that is averaged over a normal effect."""

from ogive.export.onnx.graph import Graph
from ogive.model.averaging import LEAST_EXPONENT, LOGISTIC_VARIANCE, MOST_VARIANCE, NODES, WEIGHTS


def averaged_log_odds(graph: Graph, predictors: str, variances: str) -> str:
    """Given the linear predictors and the effects' variances, as matrices of one column."""
    apply = graph.apply
    capped = apply("Min", variances, MOST_VARIANCE)
    totals = (apply("Add", variance, LOGISTIC_VARIANCE) for variance in (capped, variances))
    factors = apply("Sqrt", apply("Div", *totals))
    exponents = apply("Neg", apply("Mul", apply("Abs", predictors), factors))
    odds = apply("Exp", apply("Max", exponents, LEAST_EXPONENT))
    at_nodes = apply("Add", odds, apply("Exp", apply("Mul", apply("Sqrt", capped), -NODES)))
    sums = apply("ReduceSum", apply("Div", WEIGHTS, at_nodes), [1])
    complements = apply("Sub", 1.0, apply("Mul", odds, sums))
    of_rarer = apply("Add", exponents, apply("Log", apply("Div", sums, complements)))
    averaged = apply("Mul", apply("Neg", apply("Sign", predictors)), of_rarer)
    return apply("Where", apply("Equal", variances, 0.0), predictors, averaged)
