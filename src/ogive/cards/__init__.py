"""Scorecards: a smooth additive model, turned into few bins with whole points."""

from ogive.cards.card import make_card
from ogive.cards.edited import Edited, card_columns, read_bins
