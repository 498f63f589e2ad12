"""Normal random effects, which are integrated out of the likelihood."""

from ogive.families.mixed.family import GLMM
