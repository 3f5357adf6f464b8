# Branch-free exp and tanh, which the compiler can vectorise.
# The including module defines `real` (float or double) and `real_bits` (the unsigned integer of its size).
# Every literal is cast: Cython writes them as doubles, which would halve float32's vector width.

from libc.string cimport memcpy

cdef extern from *:
    """
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    """


cdef inline bint single() noexcept nogil:
    return sizeof(real) == 4


cdef inline real rounder() noexcept nogil:
    """Adding this leaves the nearest integer in the low bits of the mantissa."""
    return <real>12582912.0 if single() else <real>6755399441055744.0


cdef inline real nearest(real x) noexcept nogil:
    return (x + rounder()) - rounder()


cdef inline real_bits to_bits(real x) noexcept nogil:
    cdef real_bits bits
    memcpy(&bits, &x, sizeof(real))
    return bits


cdef inline real from_bits(real_bits bits) noexcept nogil:
    cdef real x
    memcpy(&x, &bits, sizeof(real))
    return x


cdef real OPAQUE_ONE = 1


cdef inline real clamp(real x, real low, real high) noexcept nogil:
    """NaN passes through. Limits that the compiler knew would become branches, and those become blends."""
    low *= OPAQUE_ONE
    high *= OPAQUE_ONE
    x = low if x < low else x
    return high if x > high else x


cdef inline real power_of_two(real k) noexcept nogil:
    cdef real_bits biased = to_bits(k + (rounder() + (<real>127 if single() else <real>1023)))
    return from_bits(biased << (23 if single() else 52))


cdef inline real reduced_expm1(real x, real k) noexcept nogil:
    """exp(r) - 1 by Taylor's series, for r = x - k ln 2 within ln 2 / 2 of zero."""
    cdef real r, r2, r4, p
    if single():
        r = (x - k * <real>0.693359375) + k * <real>2.12194440e-4
    else:
        r = (x - k * <real>6.93147180369123816490e-1) - k * <real>1.90821492927058770002e-10
    r2 = r * r
    r4 = r2 * r2
    p = <real>(1.0 / 720) + r * <real>(1.0 / 5040)
    if not single():
        p += r2 * (<real>(1.0 / 40320) + r * <real>(1.0 / 362880)) + r4 * (
            (<real>(1.0 / 3628800) + r * <real>(1.0 / 39916800))
            + r2 * (<real>(1.0 / 479001600) + r * <real>(1.0 / 6227020800.0)))
    p = (<real>0.5 + r * <real>(1.0 / 6)) + r2 * (<real>(1.0 / 24) + r * <real>(1.0 / 120)) + r4 * p
    return r + r2 * p


cdef inline real vector_exp(real x) noexcept nogil:
    x = clamp(x, -104, 89) if single() else clamp(x, -746, 710)
    cdef real k = nearest(x * <real>1.4426950408889634)
    cdef real half = nearest(k * <real>0.5)  # two factors reach the subnormals and infinity
    cdef real scale = power_of_two(half)
    return (scale * reduced_expm1(x, k) + scale) * power_of_two(k - half)


cdef inline real moderate_exp(real x) noexcept nogil:
    """Quicker, where results need not be below 1e-304 or above 1e304 (1e-35 and 1e35 in float32)."""
    x = clamp(x, -80, 80) if single() else clamp(x, -700, 700)
    cdef real k = nearest(x * <real>1.4426950408889634)
    cdef real scale = power_of_two(k)
    return scale * reduced_expm1(x, k) + scale


cdef inline real vector_tanh(real x) noexcept nogil:
    """tanh x = e / (e + 2) with e = exp(2 x) - 1, which keeps its digits near zero."""
    x = clamp(x + x, -40, 40)
    cdef real k = nearest(x * <real>1.4426950408889634)
    cdef real scale = power_of_two(k)
    cdef real e = scale * reduced_expm1(x, k) + (scale - <real>1)
    return e / (e + <real>2)
