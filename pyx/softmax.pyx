"""Softmax regression: the fused pass, the solvers that repeat it, and prediction.

A point is a float64 (classes × features + 1) array, with the intercepts in its last column.
Work that threads may share comes as numbered shares: `spread(task, shares, multiply_adds)` must
call `task(share)` once for each. The data alone fixes the shares, and so the order of every sum.
"""

cimport cython
cimport simd
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy, memmove, memset

include "buffers.pxi"
include "softmax/block.pxi"
include "softmax/vectors.pxi"
include "softmax/columns.pxi"
include "softmax/design.pxi"
include "softmax/objective.pxi"
include "softmax/cholesky.pxi"
include "softmax/grams.pxi"
include "softmax/sampling.pxi"
include "softmax/preconditioners.pxi"
include "softmax/subspace.pxi"
include "softmax/lbfgs.pxi"
include "softmax/descent.pxi"
include "softmax/predict.pxi"
