# The vector maths and matrix products, in double precision.

from libc.stdint cimport uint64_t

ctypedef double real
ctypedef uint64_t real_bits

cdef extern from "vectors.h":
    """
    #pragma GCC diagnostic ignored "-Wunused-function"  /* not every module uses every product */
    """
    ctypedef double vector "double_vector"
    ctypedef uint64_t vector_bits "double_vector_bits"
    const vector ZERO_VECTOR "(double_vector){0}"

include "maths.pxi"
include "products.pxi"
include "sines.pxi"
