"""A fitted model, which predicts and saves itself, whichever front door made it."""

from ogive.model.baseline import Baseline, Stability
from ogive.model.card import Bin, Card, bins_of
from ogive.model.effects import Density, Effect, Finding, Scale, commonest, effect
from ogive.model.explain import Explanation, reasons
from ogive.model.model import Model, ModelSpecification, as_decisions, as_model, load, scored
from ogive.model.scenarios import Scenario, made_up
