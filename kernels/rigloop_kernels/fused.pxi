# Instructions that do the work of several nodes. Their operands are offsets into the workspace `v`.

cdef enum:
    SINES_AT_ONCE = 4


cdef struct Term:
    # sign[0] a[i] b[i], or with a weight sign[0] a[i] b[0]
    int32_t a, b, sign, is_weighted


cdef inline void gathered_sines(real* v, const real* half_turns, const int32_t* indices) noexcept nogil:
    cdef vector x, out
    cdef Py_ssize_t i, first = 0, count = min(vector_width(), SINES_AT_ONCE)
    while first < SINES_AT_ONCE:
        x = v[indices[first]] - ZERO_VECTOR
        for i in range(1, count):
            (<real*>&x)[i] = v[indices[first + i]]
        out = reduced_sine(reduce_angle(x, vector_at(half_turns + first)[0]))
        if is_past_reach(margins_of(x)):
            for i in range(count):
                v[indices[SINES_AT_ONCE + first + i]] = one_sine((<real*>&x)[i], half_turns[first + i])
        else:
            for i in range(count):
                v[indices[SINES_AT_ONCE + first + i]] = (<real*>&out)[i]
        first += count


cdef inline real scalar_terms(const real* v, real total, const Term* terms, Py_ssize_t count) noexcept nogil:
    """`count` is at least 1."""
    cdef const Term* end = terms + count
    while True:
        total += v[terms.a] * (v[terms.b] * v[terms.sign])
        terms += 1
        if terms == end:
            return total


cdef inline Py_ssize_t add_terms(real* v, Py_ssize_t out, Py_ssize_t at, Py_ssize_t size, const Term* terms,
                                 const Term* end, int vectors) noexcept nogil:
    """From element `at`, in as many blocks as fit. `vectors` is a literal, so the sums stay in registers."""
    cdef vector sums[8]
    cdef const Term* term
    cdef real weight
    cdef Py_ssize_t j
    while at + vectors * vector_width() <= size:
        for j in range(vectors):
            sums[j] = -ZERO_VECTOR
        term = terms
        while term != end:  # one loop with a branch would load a's vectors early, and run out of registers
            while term != end and term.is_weighted:
                weight = v[term.b] * v[term.sign]
                for j in range(vectors):
                    sums[j] += vector_at(v + at + term.a)[j] * weight
                term += 1
            while term != end and not term.is_weighted:
                for j in range(vectors):
                    sums[j] += vector_at(v + at + term.a)[j] * v[term.sign] * vector_at(v + at + term.b)[j]
                term += 1
        for j in range(vectors):
            vector_at(v + at + out)[j] = sums[j]
        at += vectors * vector_width()
    return at


cdef inline void sweep_terms(real* v, Py_ssize_t out, Py_ssize_t size, const Term* terms,
                             Py_ssize_t count) noexcept nogil:
    """`size` is a multiple of 8."""
    cdef Py_ssize_t at = add_terms(v, out, 0, size, terms, terms + count, 8)
    if at < size:
        at = add_terms(v, out, at, size, terms, terms + count, 4)
        at = add_terms(v, out, at, size, terms, terms + count, 2)
        add_terms(v, out, at, size, terms, terms + count, 1)
