# The tape's instructions. A value is a run of reals in one workspace: `size` of them where all lanes
# share it, otherwise `size` rows of `lanes`.

from libc cimport math
from libc.stdint cimport int32_t
from libc.string cimport memset

cdef extern from *:
    ctypedef void* unaliased "void* __restrict"

include "active_set.pxi"
include "fused.pxi"

cdef enum:
    UNROLLED = 32


cpdef enum Opcode:
    # out[i] = f(a[i], b[i], c[i]) for i < count. With VECTOR added where count > 1.
    COPY, NEG, ABS, SIGN, FLOOR, SQRT, EXP, LOG, SIN, COS, TANH, SIGMOID
    ADD, SUB, MUL, DIV, MIN, MAX, ATAN2, LESS, LESS_EQUAL, EQUAL
    SELECT, MUL_ADD, MUL_SUB, SUB_MUL
    SINES         # four sines or cosines, whose operands and then results are at indices[b]; a: half turns
    SCALAR_TERMS  # out = c + the sum of `rows` Terms, which are at indices[b]
    QUOTIENT      # SCALAR_TERMS, divided by a
    VECTOR = 32
    ZERO = 64     # out[:count] = 0
    TERMS         # out[:count] = the sum of `rows` Terms, which are at indices[b]
    SPREAD        # out[i, :] = a[i]
    GATHER        # out[i] = a[indices[b + i]], in rows `inner` long
    SCATTER       # out[indices[b + i]] += a[i], in rows `inner` long
    SPARSE        # out[indices[c + 2 i]] += a[i] b[indices[c + 2 i + 1]], likewise; `inner` > 1
    LOOKUP        # out = row b of a, which has `rows` rows; `inner` lanes; c: whether a is shared
    DEPOSIT       # row b of out = a; the transpose of LOOKUP
    PRODUCT       # out[rows, count] = a[rows, inner] @ b + c, with c < 0 for none
    DOTS          # out[rows] = a[rows, inner] @ b[inner] + c, likewise
    LANE_PRODUCT  # out[rows, count] = a[rows, inner] @ b, in every lane
    ACCUMULATE    # out[i, lane] += a[i, lane], for the lanes in use
    TRANSPOSE     # out[lane, i] = a[i, lane], into rows `inner` long
    OUTER         # PRODUCT over the lanes in use; `inner` is the stride of a's rows
    QP            # of the operand a, the table b and the memory c; its shape is at indices[count]


cdef struct Instruction:
    int32_t op, out, a, b, c, count, rows, inner


cdef struct Program:
    const Instruction* first
    const Instruction* end


cdef struct Workspace:
    real* values
    const int32_t* indices
    Py_ssize_t lanes, lanes_in_use


cdef inline real element(int op, const real* pa, const real* pb, const real* pc) noexcept nogil:
    cdef real a = pa[0], b, c
    if op == COPY: return a
    elif op == NEG: return -a
    elif op == ABS: return math.fabsf(a) if single() else <real>math.fabs(a)
    elif op == SIGN: return <real>1 if a > <real>0 else (<real>-1 if a < <real>0 else a)
    elif op == FLOOR: return math.floorf(a) if single() else <real>math.floor(a)
    elif op == SQRT: return math.sqrtf(a) if single() else <real>math.sqrt(a)
    elif op == EXP: return vector_exp(a)
    elif op == LOG: return math.logf(a) if single() else <real>math.log(a)
    elif op == SIN: return one_sine(a, 0)
    elif op == COS: return one_sine(a, 0.5)
    elif op == TANH: return vector_tanh(a)
    elif op == SIGMOID: return <real>1 / (<real>1 + vector_exp(-a))
    elif op == ADD: return a + pb[0]
    elif op == SUB: return a - pb[0]
    elif op == MUL: return a * pb[0]
    elif op == DIV: return a / pb[0]
    elif op == MIN:
        b = pb[0]
        return a if (a < b) | (a != a) else b
    elif op == MAX:
        b = pb[0]
        return a if (a > b) | (a != a) else b
    elif op == ATAN2: return <real>math.atan2(a, pb[0])
    elif op == LESS: return <real>1 if a < pb[0] else <real>0
    elif op == LESS_EQUAL: return <real>1 if a <= pb[0] else <real>0
    elif op == EQUAL: return <real>1 if a == pb[0] else <real>0
    elif op == SELECT:
        b, c = pb[0], pc[0]
        return b if a != <real>0 else c
    elif op == MUL_ADD: return a * pb[0] + pc[0]
    elif op == MUL_SUB: return a * pb[0] - pc[0]
    else: return pc[0] - a * pb[0]


cdef inline void apply_to(int op, unaliased out, const real* a, const real* b, const real* c,
                          Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        (<real*>out)[i] = element(op, a + i, b + i, c + i)


cdef inline void sweep(int op, real* v, const Instruction* step) noexcept nogil:
    """`op` is a literal at each call, so each loop is compiled for one operation."""
    cdef Py_ssize_t i = 0, count = step.count
    cdef real* out = v + step.out
    cdef const real* a = v + step.a
    cdef const real* b = v + step.b
    cdef const real* c = v + step.c
    while op >= ADD and i + UNROLLED <= count:  # arithmetic is so cheap that a loop's own cost shows
        apply_to(op, out + i, a + i, b + i, c + i, UNROLLED)
        i += UNROLLED
    apply_to(op, out + i, a + i, b + i, c + i, count - i)


cdef inline Py_ssize_t row_index(real index, Py_ssize_t rows) noexcept nogil:
    return 0 if not index > 0 else (rows - 1 if index >= rows else <Py_ssize_t>index)


cdef inline void copy_row(real* out, const real* a, Py_ssize_t count) noexcept nogil:
    """`count` is a multiple of 8."""
    cdef Py_ssize_t i, j
    for i in range(0, count, 8):
        for j in range(8 // vector_width()):
            vector_at(out + i)[j] = vector_at(a + i)[j]


cdef inline void add_rows(real* out, const real* a, const real* b, const int32_t* indices, Py_ssize_t count,
                          Py_ssize_t inner, bint weighted) noexcept nogil:
    """SPARSE, or without weights SCATTER."""
    cdef Py_ssize_t i, lane
    cdef real* target
    cdef const real* source = b
    cdef vector term
    for i in range(count):
        target = out + indices[0] * inner
        if weighted:
            source = b + indices[1] * inner
        lane = 0
        while lane < inner:
            term = vector_at(a + lane)[0]
            vector_at(target + lane)[0] += term * vector_at(source + lane)[0] if weighted else term
            lane += vector_width()
        a += inner
        indices += 1 + weighted


cdef void move(const Workspace* space, const Instruction* step) noexcept nogil:
    """The instructions that rearrange or add up values."""
    cdef real* out = space.values + step.out
    cdef const real* a = space.values + step.a
    cdef const int32_t* indices = space.indices
    cdef Py_ssize_t i, lane, row, count = step.count, inner = step.inner, lanes = space.lanes
    cdef int op = step.op
    if op == ZERO:
        memset(out, 0, count * sizeof(real))
    elif op == SPREAD:
        for i in range(count):
            for lane in range(lanes):
                out[i * lanes + lane] = a[i]
    elif op == GATHER:
        indices += step.b
        if inner == 1:
            for i in range(count):
                out[i] = a[indices[i]]
        else:
            for i in range(count):
                copy_row(out + i * inner, a + indices[i] * inner, inner)
    elif op == SCATTER and inner == 1:
        for i in range(count):
            out[indices[step.b + i]] += a[i]
    elif op == SCATTER:
        add_rows(out, a, NULL, indices + step.b, count, inner, False)
    elif op == SPARSE:
        add_rows(out, a, space.values + step.b, indices + step.c, count, inner, True)
    elif op == LOOKUP:
        for lane in range(inner):
            row = row_index(space.values[step.b + lane], step.rows) * count
            for i in range(count):
                out[i * inner + lane] = a[row + i] if step.c else a[(row + i) * inner + lane]
    elif op == DEPOSIT:
        for lane in range(inner):
            row = row_index(space.values[step.b + lane], step.rows) * count
            for i in range(count):
                out[(row + i) * inner + lane] = a[i * inner + lane]
    elif op == ACCUMULATE:
        if space.lanes_in_use == lanes:
            for i in range(count * lanes):
                out[i] += a[i]
        else:
            for i in range(count):
                for lane in range(space.lanes_in_use):
                    out[i * lanes + lane] += a[i * lanes + lane]
    elif op == TRANSPOSE:
        for lane in range(0, lanes, 8):
            for i in range(count):
                for row in range(8):
                    out[(lane + row) * inner + i] = a[i * lanes + lane + row]


cdef inline void vector_instruction(const Workspace* space, const Instruction* step) noexcept nogil:
    cdef real* v = space.values
    cdef int op = step.op - VECTOR
    cdef Py_ssize_t row
    cdef Product product
    if op == COPY: sweep(COPY, v, step)
    elif op == NEG: sweep(NEG, v, step)
    elif op == ABS: sweep(ABS, v, step)
    elif op == SIGN: sweep(SIGN, v, step)
    elif op == FLOOR: sweep(FLOOR, v, step)
    elif op == SQRT: sweep(SQRT, v, step)
    elif op == EXP: sweep(EXP, v, step)
    elif op == LOG: sweep(LOG, v, step)
    elif op == SIN: sines(v + step.out, v + step.a, 0, step.count)
    elif op == COS: sines(v + step.out, v + step.a, 0.5, step.count)
    elif op == TANH: sweep(TANH, v, step)
    elif op == SIGMOID: sweep(SIGMOID, v, step)
    elif op == ADD: sweep(ADD, v, step)
    elif op == SUB: sweep(SUB, v, step)
    elif op == MUL: sweep(MUL, v, step)
    elif op == DIV: sweep(DIV, v, step)
    elif op == MIN: sweep(MIN, v, step)
    elif op == MAX: sweep(MAX, v, step)
    elif op == ATAN2: sweep(ATAN2, v, step)
    elif op == LESS: sweep(LESS, v, step)
    elif op == LESS_EQUAL: sweep(LESS_EQUAL, v, step)
    elif op == EQUAL: sweep(EQUAL, v, step)
    elif op == SELECT: sweep(SELECT, v, step)
    elif op == MUL_ADD: sweep(MUL_ADD, v, step)
    elif op == MUL_SUB: sweep(MUL_SUB, v, step)
    elif op == SUB_MUL: sweep(SUB_MUL, v, step)
    elif step.op == TERMS:
        sweep_terms(v, step.out, step.count, <const Term*>(space.indices + step.b), step.rows)
    elif step.op == PRODUCT or step.op == OUTER:
        product.out, product.a, product.b = v + step.out, v + step.a, v + step.b
        product.start = NULL if step.c < 0 else v + step.c
        product.a_stride, product.columns = step.inner, step.count
        product.inner = space.lanes_in_use if step.op == OUTER else step.inner
        multiply(product, step.rows)
    elif step.op == DOTS:
        for row in range(step.rows):
            v[step.out + row] = (dot(v + step.a + row * step.inner, v + step.b, step.inner)
                                 + (<real>0 if step.c < 0 else v[step.c + row]))
    elif step.op == LANE_PRODUCT:
        multiply_lanes(v + step.out, v + step.a, v + step.b, step.rows, step.inner, step.count, space.lanes)
    elif step.op == QP:
        for row in range(space.lanes_in_use):
            solve_qp(v + step.out + row, v + step.a + row, v + step.b, v + step.c + row,
                     space.indices + step.count, space.lanes)
    else:
        move(space, step)


cdef const Instruction* execute_vectors(const Workspace* space, const Instruction* step,
                                        const Instruction* end) noexcept nogil:
    """Up to the next instruction on a scalar."""
    while step != end and step.op >= VECTOR:
        vector_instruction(space, step)
        step += 1
    return step


cdef void execute(const Workspace* space, Program program) noexcept nogil:
    cdef real* v = space.values
    cdef const int32_t* indices = space.indices
    cdef const Instruction* step = program.first
    while step != program.end:
        if step.op == SCALAR_TERMS:
            v[step.out] = scalar_terms(v, v[step.c], <const Term*>(indices + step.b), step.rows)
        elif step.op == QUOTIENT:
            v[step.out] = scalar_terms(v, v[step.c], <const Term*>(indices + step.b), step.rows) / v[step.a]
        elif step.op < SINES:
            v[step.out] = element(step.op, v + step.a, v + step.b, v + step.c)
        elif step.op == SINES:
            gathered_sines(v, v + step.a, indices + step.b)
        else:
            step = execute_vectors(space, step, program.end) - 1
        step += 1
