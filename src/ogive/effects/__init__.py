"""From a fit to a paper: marginal effects, contrasts, hypotheses, crude effects and curves."""

from ogive.effects.asked import Asked
from ogive.effects.contrasts import contrast
from ogive.effects.curves import odds_curves
from ogive.effects.fitted import Fitted
from ogive.effects.hypotheses import hypothesis
from ogive.effects.marginal import marginal_effects
from ogive.effects.table import odds_table
