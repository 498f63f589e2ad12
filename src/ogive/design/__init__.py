"""Matrices of predictors, behind one set of operations that run on the kernels."""

from ogive.design.base import Design
from ogive.design.dense import Dense
from ogive.design.mixed import Mixed

__all__ = ["Dense", "Design", "Mixed"]
