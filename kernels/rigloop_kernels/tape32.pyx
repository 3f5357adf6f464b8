"""The tape interpreter in float32."""

from libc.stdint cimport uint32_t

ctypedef float real
ctypedef uint32_t real_bits

cdef extern from "vectors.h":
    ctypedef float vector "float_vector"
    ctypedef uint32_t vector_bits "float_vector_bits"
    const vector ZERO_VECTOR "(float_vector){0}"

include "maths.pxi"
include "products.pxi"
include "sines.pxi"
include "interpreter.pxi"
include "machine.pxi"
