# The QP instruction, one lane at a time. rigloop_codegen/active_set.py defines it.

cdef enum:
    MAX_ROWS = 255
    MAX_ACTIVE = 48


cdef struct ActiveSet:
    # G restricted to the active rows is L D L'. `factor` has L below its diagonal, and 1 / D on it.
    Py_ssize_t count, factored
    Py_ssize_t rows[MAX_ACTIVE]
    real sides[MAX_ACTIVE]
    real multipliers[MAX_ACTIVE]
    real wanted[MAX_ACTIVE]
    real forward[MAX_ACTIVE]
    real factor[MAX_ACTIVE][MAX_ACTIVE]


cdef inline void hold_active_rows(ActiveSet* s, const real* gram, const real* free,
                                  Py_ssize_t rows) noexcept nogil:
    """Sets `wanted` to the multipliers that put each active row on its bound."""
    cdef Py_ssize_t i, j, k
    cdef const real* column
    cdef real total, pivot
    for i in range(s.factored, s.count):
        column = gram + s.rows[i] * rows
        pivot = column[s.rows[i]]
        s.forward[i] = free[s.rows[i]] - s.sides[i]
        for j in range(i):
            total = column[s.rows[j]]
            for k in range(j):
                total -= s.factor[j][k] * s.wanted[k]
            s.wanted[j] = total
            s.factor[i][j] = total * s.factor[j][j]
            pivot -= total * s.factor[i][j]
            s.forward[i] -= s.factor[i][j] * s.forward[j]
        s.factor[i][i] = 1 / max(pivot, <real>1e-7 * column[s.rows[i]])
    s.factored = s.count
    for i in range(s.count - 1, -1, -1):
        total = s.forward[i] * s.factor[i][i]
        for j in range(i + 1, s.count):
            total -= s.factor[j][i] * s.wanted[j]
        s.wanted[i] = total


cdef inline bint drop_a_row(ActiveSet* s, bint may_pivot) noexcept nogil:
    """Whether a multiplier has the wrong sign."""
    cdef Py_ssize_t i, dropped = -1
    cdef real share, least = 0
    for i in range(s.count):
        if s.wanted[i] * s.sides[i] < 0:
            share = s.multipliers[i] / (s.multipliers[i] - s.wanted[i])
            if dropped < 0 or share < least:
                dropped, least = i, share
    if dropped < 0 or not may_pivot:
        return dropped >= 0
    for i in range(s.count):
        s.multipliers[i] += least * (s.wanted[i] - s.multipliers[i])
    s.count -= 1
    s.factored = dropped
    for i in range(dropped, s.count):
        s.rows[i], s.sides[i], s.multipliers[i] = s.rows[i + 1], s.sides[i + 1], s.multipliers[i + 1]
    return True


cdef inline bint add_a_row(ActiveSet* s, const real* y, const real* priorities, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t i, j, added = -1
    cdef real size, most = 0
    for i in range(rows):
        size = abs(y[i])
        if size > <real>(1 + 2.0**-13) and priorities[i] * (size - 1) > most:
            for j in range(s.count):
                if s.rows[j] == i:
                    break
            else:
                added, most = i, priorities[i] * (size - 1)
    if added >= 0:
        s.rows[s.count], s.multipliers[s.count] = added, 0
        s.sides[s.count] = 1 if y[added] > 0 else -1
        s.count += 1
    return added >= 0


cdef void solve_qp(real* out, const real* operand, const real* gram, const real* memory, const int32_t* shape,
                   Py_ssize_t lanes) noexcept nogil:
    """All but `gram` and `shape` have a stride of `lanes`."""
    cdef Py_ssize_t rows = shape[0], shown = shape[1], most_active = shape[2], pivots_left = shape[3], i, j
    cdef real free[MAX_ROWS]
    cdef real y[MAX_ROWS]
    cdef real number
    cdef ActiveSet s
    s.count = s.factored = 0
    for i in range(rows):
        free[i] = operand[i * lanes]
    for i in range(most_active):
        number = memory[i * lanes]
        if not 1 <= abs(number) <= rows:  # a caller may write anything to a state
            break
        s.rows[i], s.multipliers[i] = <Py_ssize_t>abs(number) - 1, memory[(most_active + i) * lanes]
        s.sides[i] = 1 if number > 0 else -1
        s.count += 1
    while True:
        hold_active_rows(&s, gram, free, rows)
        if not drop_a_row(&s, pivots_left):
            for i in range(s.count):
                s.multipliers[i] = s.wanted[i]
        elif pivots_left:
            pivots_left -= 1
            continue
        for j in range(rows):
            number = free[j]
            for i in range(s.count):
                number -= gram[s.rows[i] * rows + j] * s.wanted[i]
            y[j] = number
        if not pivots_left or s.count == most_active or not add_a_row(&s, y, gram + rows * rows, rows):
            break
        pivots_left -= 1
    for i in range(shown):
        out[i * lanes] = y[i]
    for i in range(most_active):
        out[(shown + i) * lanes] = (s.rows[i] + 1) * s.sides[i] if i < s.count else 0
        out[(shown + most_active + i) * lanes] = s.multipliers[i] if i < s.count else 0
