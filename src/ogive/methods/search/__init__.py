"""Which curves and pairs to add to a straight model. docs/auto.md describes the method."""
