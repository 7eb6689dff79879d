"""The layers that treat each time step alone, and the relay that streams through a whole network.

A block of rows goes through every layer of a run before the next block starts, so nothing between
two layers leaves the cache. Vectors run along the features.
"""

cimport cython
cimport simd
from cpython.mem cimport PyMem_Malloc
from libc.math cimport INFINITY, erfc, log, sqrt
from libc.string cimport memset
from simd cimport Vec, all_finite, copy_row, if_less, lanes, load, splat, store, value

include "buffers.pxi"

include "dense/activations.pxi"
include "dense/run.pxi"
include "dense/relay.pxi"
