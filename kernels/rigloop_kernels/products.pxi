# Matrix products on explicit vectors. The including module defines `real` and `vector`.

cdef inline Py_ssize_t vector_width() noexcept nogil:
    return sizeof(vector) // sizeof(real)


cdef inline vector* vector_at(const real* address) noexcept nogil:
    return <vector*>address


cdef struct Product:
    # out = start + a @ b; the rows of out, start and b are `columns` long.
    real* out
    const real* start  # NULL for zero
    const real* a
    const real* b
    Py_ssize_t a_stride, inner, columns


cdef inline void tile(const Product* p, Py_ssize_t row, Py_ssize_t column,
                      int rows, int vectors) noexcept nogil:
    """One block of a product. Its size is a literal at each call, so the sums stay in registers."""
    cdef vector sums[8]
    cdef Py_ssize_t i, j, k, corner = row * p.columns + column, width = vector_width()
    cdef const real* a = p.a + row * p.a_stride
    cdef const real* b = p.b + column
    for i in range(rows):
        for j in range(vectors):
            if p.start == NULL:
                sums[i * vectors + j] = ZERO_VECTOR
            else:
                sums[i * vectors + j] = vector_at(p.start + corner + i * p.columns + j * width)[0]
    for k in range(p.inner):
        for i in range(rows):
            for j in range(vectors):
                sums[i * vectors + j] += vector_at(b + j * width)[0] * a[i * p.a_stride + k]
        b += p.columns
    for i in range(rows):
        for j in range(vectors):
            vector_at(p.out + corner + i * p.columns + j * width)[0] = sums[i * vectors + j]


cdef inline void strip(const Product* p, Py_ssize_t rows, Py_ssize_t column, int vectors) noexcept nogil:
    cdef Py_ssize_t row = 0
    while row + 4 <= rows:
        tile(p, row, column, 4, vectors)
        row += 4
    if row + 2 <= rows:
        tile(p, row, column, 2, vectors)
        row += 2
    if row < rows:
        tile(p, row, column, 1, vectors)


cdef void multiply(Product p, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t row, k, column = 0, width = vector_width()
    cdef real total
    while rows < 4 and column + 4 * width <= p.columns:
        for row in range(rows):
            tile(&p, row, column, 1, 4)
        column += 4 * width
    while column + 2 * width <= p.columns:
        strip(&p, rows, column, 2)
        column += 2 * width
    # The last vector may overlap the one before, unless that would add to it twice.
    while column < p.columns and (p.columns - column if p.start == p.out else p.columns) >= width:
        strip(&p, rows, min(column, p.columns - width), 1)
        column += width
    while column < p.columns:
        for row in range(rows):
            total = 0 if p.start == NULL else p.start[row * p.columns + column]
            for k in range(p.inner):
                total += p.a[row * p.a_stride + k] * p.b[k * p.columns + column]
            p.out[row * p.columns + column] = total
        column += 1


cdef inline real dot(const real* a, const real* b, Py_ssize_t count) noexcept nogil:
    cdef vector even = ZERO_VECTOR, odd = ZERO_VECTOR
    cdef Py_ssize_t i = 0, j, width = vector_width()
    cdef real total = 0
    if count >= 2 * width:
        while i + 2 * width <= count:
            even += vector_at(a + i)[0] * vector_at(b + i)[0]
            odd += vector_at(a + i + width)[0] * vector_at(b + i + width)[0]
            i += 2 * width
        even += odd
        for j in range(width):
            total += (<real*>&even)[j]
    while i < count:
        total += a[i] * b[i]
        i += 1
    return total


cdef inline vector dot_lanes(const real* a, const real* b, Py_ssize_t a_stride, Py_ssize_t b_stride,
                             Py_ssize_t count) noexcept nogil:
    """In four partial sums, since each addition waits for the one before."""
    cdef vector sums[4]
    cdef Py_ssize_t j, k = 0
    sums[0] = ZERO_VECTOR
    if count >= 8:
        sums[1] = sums[2] = sums[3] = ZERO_VECTOR
        while k + 4 <= count:
            for j in range(4):
                sums[j] += vector_at(a + (k + j) * a_stride)[0] * vector_at(b + (k + j) * b_stride)[0]
            k += 4
        sums[0] = (sums[0] + sums[1]) + (sums[2] + sums[3])
    for k in range(k, count):
        sums[0] += vector_at(a + k * a_stride)[0] * vector_at(b + k * b_stride)[0]
    return sums[0]


cdef inline void multiply_lanes(real* out, const real* a, const real* b, Py_ssize_t rows, Py_ssize_t inner,
                                Py_ssize_t columns, Py_ssize_t lanes) noexcept nogil:
    """out = a @ b in every lane; `lanes` is a multiple of 8."""
    cdef Py_ssize_t i, j, lane
    for i in range(rows):
        for j in range(columns):
            lane = 0
            while lane < lanes:
                vector_at(out + (i * columns + j) * lanes + lane)[0] = dot_lanes(
                    a + i * inner * lanes + lane, b + j * lanes + lane, lanes, columns * lanes, inner)
                lane += vector_width()
