"""A fitted model, which predicts and saves itself, whichever front door made it."""

from ogive.model.model import Model, load

__all__ = ["Model", "load"]
