"""Recurrent networks: running, streaming and training.

A block of a few batch rows goes through every time step and layer before the next block starts,
so its state stays in cache and threads share nothing. Vectors run along the hidden units.
"""

cimport cython
cimport simd
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport isfinite, pow
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy, memset
from libcpp.atomic cimport atomic
from simd cimport (
    Ratio, Vec, all_finite, copy_row, lanes, load, multiply, packed, row_major, splat, store,
    strided, value,
)

import numpy as np

include "buffers.pxi"

VECTOR_BYTES = simd.VECTOR_BYTES

include "recurrent/weights.pxi"
include "recurrent/blocks.pxi"
include "recurrent/cells.pxi"
include "recurrent/forward.pxi"
include "recurrent/backward.pxi"
include "recurrent/passes.pxi"
include "recurrent/shortcut.pxi"
include "recurrent/stream.pxi"

include "softmax/block.pxi"
include "recurrent/inputs.pxi"
include "recurrent/head.pxi"
include "recurrent/adamw.pxi"
include "recurrent/supervised.pxi"
