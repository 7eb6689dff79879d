"""Softmax regression: the fused pass, the solvers that repeat it, and prediction.

A point is a float64 (classes × features + 1) array, with the intercepts in its last column.
Work that threads may share comes as numbered shares: `spread(task, shares, multiply_adds)` must
call `task(share)` once for each. The data alone fixes the shares, and so the order of every sum.
"""

cimport simd
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy, memset

include "buffers.pxi"
include "softmax/block.pxi"
include "softmax/columns.pxi"
include "softmax/design.pxi"
include "softmax/objective.pxi"
include "softmax/vectors.pxi"
include "softmax/cholesky.pxi"
include "softmax/grams.pxi"
include "softmax/hessian.pxi"
include "softmax/lbfgs.pxi"
include "softmax/descent.pxi"
include "softmax/predict.pxi"
