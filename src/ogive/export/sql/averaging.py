"""`model.averaging` in SQL: the log-odds of a risk that is averaged over a normal effect."""

from ogive.export.sql.steps import StepChain
from ogive.export.sql.trees import Node, total
from ogive.model.averaging import LEAST_EXPONENT, LOGISTIC_VARIANCE, MOST_VARIANCE, NODES, WEIGHTS


def averaged_log_odds(steps: StepChain, predictor: Node, variance: Node) -> Node:
    """Given columns that hold the linear predictor and the effect's variance."""
    capped = steps.define(
        "capped variance",
        "CASE WHEN v > most THEN most WHEN v > 0 THEN v END",
        v=variance,
        most=MOST_VARIANCE,
    )
    spread = steps.define("spread", "SQRT(c)", c=capped)
    exponent = steps.define(
        "exponent",
        "-ABS(x) * SQRT((c + logistic) / (v + logistic))",
        x=predictor,
        c=capped,
        v=variance,
        logistic=LOGISTIC_VARIANCE,
    )
    odds = steps.define(
        "odds", "EXP(CASE WHEN a < least THEN least ELSE a END)", a=exponent, least=LEAST_EXPONENT
    )
    at_nodes = [
        steps.fill("w / (e + EXP(s * z))", w=weight, e=odds, s=spread, z=-node)
        for node, weight in zip(NODES.tolist(), WEIGHTS.tolist(), strict=True)
    ]
    sums = steps.name(total(at_nodes), "integral")
    return steps.define(
        "averaged",
        "CASE WHEN v = 0 THEN x ELSE -SIGN(x) * (a + LN(s / (1 - e * s))) END",
        v=variance,
        x=predictor,
        a=exponent,
        s=sums,
        e=odds,
    )
