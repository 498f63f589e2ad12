"""From a fit to a paper: marginal effects, contrasts, hypotheses, crude effects and curves."""
