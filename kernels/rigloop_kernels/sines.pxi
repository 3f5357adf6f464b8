# Branch-free sin and cos on explicit vectors. `vector_bits` is the unsigned integer vector of their size.
# Both are sin(x + half_turns pi), with half_turns 0 or 0.5.

from libc cimport math


cdef inline vector reduced_sine(vector r) noexcept nogil:
    """Chebyshev fits of (sin(r) / r - 1) / s, for r within a quarter turn."""
    cdef vector s = r * r, s2 = s * s, p
    if single():
        p = (<real>-0.166666667 + s * <real>0.00833333277) + s2 * (
            (<real>-0.00019841086 + s * <real>2.75364224e-06) + s2 * <real>-2.4079237e-08)
    else:
        p = (<real>-0.16666666666666666 + s * <real>0.0083333333333333159) + s2 * (
            (<real>-0.00019841269841254885 + s * <real>2.7557319219139183e-06) + s2 * (
                (<real>-2.505210761393476e-08 + s * <real>1.6058977114074673e-10) + s2 * (
                    <real>-7.6439639659253538e-13 + s * <real>2.7313658674939845e-15)))
    return r + r * s * p


cdef inline vector reduce_angle(vector x, vector half_turns) noexcept nogil:
    """The angle within a quarter turn that has the same sine."""
    cdef vector shifted = x * <real>0.3183098861837907 + half_turns + rounder()
    cdef vector k = (shifted - rounder()) - half_turns
    if single():
        x = ((x - k * <real>3.140625) - k * <real>9.67502593994140625e-4) - k * <real>1.509957990978376e-7
    else:
        x = (x - k * <real>3.1415926534682512) - k * <real>1.2154201013012384e-10
    # An odd number of half turns flips the sign.
    return <vector>(<vector_bits>x ^ (<vector_bits>shifted << (8 * sizeof(real) - 1)))


cdef inline vector_bits margins_of(vector x) noexcept nogil:
    """A sign bit marks an angle that is too large for `reduce_angle`."""
    cdef real reach = 4e3 if single() else 1e6
    return <vector_bits>(reach - ZERO_VECTOR) - (<vector_bits>x & ~<vector_bits>-ZERO_VECTOR)


cdef inline bint is_past_reach(vector_bits margins) noexcept nogil:
    cdef real_bits worst = 0
    cdef Py_ssize_t i
    for i in range(vector_width()):
        worst |= (<real_bits*>&margins)[i]
    return worst >> (8 * sizeof(real) - 1)


cdef inline real one_sine(real x, real half_turns) noexcept nogil:
    cdef vector angles = x - ZERO_VECTOR
    cdef vector_bits margins = margins_of(angles)
    if (<real_bits*>&margins)[0] >> (8 * sizeof(real) - 1):
        return <real>(math.cos(x) if half_turns else math.sin(x))
    angles = reduced_sine(reduce_angle(angles, half_turns - ZERO_VECTOR))
    return (<real*>&angles)[0]


cdef inline void sines(real* out, const real* x, real half_turns, Py_ssize_t count) noexcept nogil:
    """`out` does not overlap x. In two short loops, the processor overlaps more rounds than in a long one."""
    cdef Py_ssize_t i, vectors = count // vector_width()
    cdef vector_bits margins = <vector_bits>ZERO_VECTOR
    for i in range(vectors):
        margins |= margins_of(vector_at(x)[i])
        vector_at(out)[i] = reduce_angle(vector_at(x)[i], half_turns - ZERO_VECTOR)
    for i in range(vectors):
        vector_at(out)[i] = reduced_sine(vector_at(out)[i])
    for i in range(0 if is_past_reach(margins) else vectors * vector_width(), count):
        out[i] = one_sine(x[i], half_turns)
