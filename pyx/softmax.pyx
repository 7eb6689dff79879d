"""Softmax regression: the fused pass, the solvers that repeat it, and prediction.

A point is a float64 (classes × features + 1) array, with the intercepts in its last column.
Work that threads may share comes as numbered shares: `run_shares(task, shares, multiply_adds)`
must call `task(share)` once for each. The data alone fixes the shares, and so every sum's order.

The loops are in softmax/*.pxd. A header cannot hold a class, so each of those is included below,
with its own imports. It uses only the classes above it.
"""

cimport numpy as cnp

cnp.import_array()

include "softmax/columns.pxi"
include "softmax/design.pxi"
include "softmax/objective.pxi"
include "softmax/sampling.pxi"
include "softmax/preconditioners.pxi"
include "softmax/subspace.pxi"
include "softmax/lbfgs.pxi"
include "softmax/descent.pxi"
include "softmax/predict.pxi"
