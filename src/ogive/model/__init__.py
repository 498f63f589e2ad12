"""A fitted model, which predicts and saves itself, whichever front door made it."""
