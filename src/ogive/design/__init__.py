"""Matrices of predictors, behind one set of operations that run on the kernels."""

from ogive.design.base import LONG_ROW, NOTHING, Design, frozen, not_finite, spread_over, stored
from ogive.design.dense import Dense
from ogive.design.device import OnDevice
from ogive.design.foreign import device_of, labels_to_host, placed, to_dense_host, to_host
from ogive.design.formed import Formed, is_small, of_matrix
from ogive.design.mixed import Mixed
from ogive.design.sparse import Sparse
