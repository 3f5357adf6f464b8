# Runs a compiled tape over a batch and through time.

cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc

cnp.import_array()


cdef struct Port:
    # An array [batch, steps, size] wired to a value of the workspace. Strides count reals.
    real* data
    real* value
    Py_ssize_t size, batch_stride, step_stride, element_stride


cdef inline int type_number() noexcept:
    return cnp.NPY_FLOAT32 if single() else cnp.NPY_FLOAT64


cdef inline void load(const Workspace* space, const Port* port, Py_ssize_t first,
                      Py_ssize_t step) noexcept nogil:
    cdef const real* source = port.data + first * port.batch_stride + step * port.step_stride
    cdef Py_ssize_t i, lane, lanes = space.lanes
    if lanes == 1:
        for i in range(port.size):
            port.value[i] = source[i * port.element_stride]
    elif port.batch_stride == 1 and space.lanes_in_use == lanes:
        for i in range(port.size):
            copy_row(port.value + i * lanes, source + i * port.element_stride, lanes)
    else:
        for lane in range(space.lanes_in_use):
            for i in range(port.size):
                port.value[i * lanes + lane] = source[lane * port.batch_stride + i * port.element_stride]


cdef inline void store(const Workspace* space, const Port* port, Py_ssize_t first,
                       Py_ssize_t step) noexcept nogil:
    cdef real* target = port.data + first * port.batch_stride + step * port.step_stride
    cdef Py_ssize_t i, lane, lanes = space.lanes
    if port.batch_stride == 1 and space.lanes_in_use == lanes > 1:
        for i in range(port.size):
            copy_row(target + i * port.element_stride, port.value + i * lanes, lanes)
    else:
        for lane in range(space.lanes_in_use):
            for i in range(port.size):
                target[lane * port.batch_stride + i * port.element_stride] = port.value[i * lanes + lane]


cdef class Machine:
    """A workspace and the programs that run on it. One thread uses a machine at a time.

    `programs` are int32 arrays [instructions, 8], in the order: shared (after the parameters change),
    clear (before a run), set up (before each block of lanes), step, commit (after the outputs are read)
    and finish (after a run). `outputs` are pairs of offset and size.
    """

    cdef Workspace space
    cdef Program shared, clear, set_up, body, commit, finish
    cdef object owned
    cdef Py_ssize_t input_offset, input_size, output_count
    cdef cnp.npy_intp output_size
    cdef const int32_t* outputs

    def __init__(self, cnp.ndarray values, cnp.ndarray indices, programs, Py_ssize_t lanes,
                 Py_ssize_t input_offset, Py_ssize_t input_size, cnp.ndarray outputs):
        self.owned = (values, indices, programs, outputs)
        self.space = Workspace(<real*>cnp.PyArray_DATA(values), <int32_t*>cnp.PyArray_DATA(indices),
                               lanes, lanes)
        self.shared, self.clear = as_program(programs[0]), as_program(programs[1])
        self.set_up, self.body = as_program(programs[2]), as_program(programs[3])
        self.commit, self.finish = as_program(programs[4]), as_program(programs[5])
        self.input_offset, self.input_size = input_offset, input_size
        self.outputs = <int32_t*>cnp.PyArray_DATA(outputs)
        self.output_count, self.output_size = len(outputs), outputs[:, 1].sum()

    def prepare(self):
        """Recompute what depends on the shared parameters alone."""
        execute(&self.space, self.shared)

    def run(self, Py_ssize_t batch, Py_ssize_t steps, list starts, list inputs, list outputs, list ends):
        """Each list holds pairs of a workspace offset and an array [batch, steps, size].

        `starts` are loaded before a lane's first step and `ends` stored after its last. An axis of
        length 1 is broadcast.
        """
        cdef list wired = starts + inputs + outputs + ends
        cdef Py_ssize_t first_input = len(starts), first_output = first_input + len(inputs)
        cdef Py_ssize_t first_end = first_output + len(outputs), count = len(wired)
        cdef Py_ssize_t i, step, first = 0
        cdef Workspace* space = &self.space
        cdef Port* ports = <Port*>PyMem_Malloc((count + 1) * sizeof(Port))
        if ports == NULL:
            raise MemoryError
        try:
            for i in range(count):
                ports[i] = self.wire(wired[i][0], wired[i][1], batch, steps)
            with nogil:
                execute(space, self.clear)
                while first < batch:
                    space.lanes_in_use = min(space.lanes, batch - first)
                    for i in range(first_input):
                        load(space, ports + i, first, 0)
                    execute(space, self.set_up)
                    for step in range(steps):
                        for i in range(first_input, first_output):
                            load(space, ports + i, first, step)
                        execute(space, self.body)
                        for i in range(first_output, first_end):
                            store(space, ports + i, first, step)
                        execute(space, self.commit)
                    for i in range(first_end, count):
                        store(space, ports + i, first, 0)
                    first += space.lanes
                execute(space, self.finish)
        finally:
            PyMem_Free(ports)

    cdef Port wire(self, Py_ssize_t offset, cnp.ndarray array, Py_ssize_t batch, Py_ssize_t steps) except *:
        cdef cnp.npy_intp* shape = cnp.PyArray_DIMS(array)
        cdef cnp.npy_intp* strides = cnp.PyArray_STRIDES(array)
        cdef Py_ssize_t item = sizeof(real)
        if (cnp.PyArray_NDIM(array) != 3 or cnp.PyArray_TYPE(array) != type_number()
                or shape[0] not in (1, batch) or shape[1] not in (1, steps)):
            raise ValueError(f"an array of shape {(<object>array).shape} does not fit "
                             f"a batch of {batch} with {steps} steps")
        return Port(<real*>cnp.PyArray_DATA(array), self.space.values + offset, shape[2],
                    0 if shape[0] == 1 else strides[0] // item,
                    0 if shape[1] == 1 else strides[1] // item, strides[2] // item)

    def step(self, inputs, cnp.ndarray result=None):
        """Advance a one-lane machine by a step: a sequence of inputs in, an array of outputs out.

        They go into `result`, if there is one.
        """
        cdef real* values = self.space.values
        cdef real* target = values + self.input_offset
        cdef Py_ssize_t i
        if (cnp.PyArray_Check(inputs) and cnp.PyArray_TYPE(inputs) == type_number()
                and cnp.PyArray_ISCARRAY_RO(inputs) and cnp.PyArray_SIZE(inputs) == self.input_size):
            memcpy(target, cnp.PyArray_DATA(inputs), self.input_size * sizeof(real))
        elif len(inputs) == self.input_size:
            for i in range(self.input_size):
                target[i] = inputs[i]
        else:
            raise ValueError(f"a step takes {self.input_size} inputs, not {len(inputs)}")
        execute(&self.space, self.body)
        if result is None:
            result = cnp.PyArray_SimpleNew(1, &self.output_size, type_number())
        elif (cnp.PyArray_TYPE(result) != type_number() or not cnp.PyArray_ISCARRAY(result)
              or cnp.PyArray_SIZE(result) != self.output_size):
            raise ValueError(f"a step gives {self.output_size} outputs in a row")
        target = <real*>cnp.PyArray_DATA(result)
        for i in range(self.output_count):
            memcpy(target, values + self.outputs[2 * i], self.outputs[2 * i + 1] * sizeof(real))
            target += self.outputs[2 * i + 1]
        execute(&self.space, self.commit)
        return result


cdef Program as_program(cnp.ndarray code) noexcept:
    cdef const Instruction* first = <Instruction*>cnp.PyArray_DATA(code)
    return Program(first, first + cnp.PyArray_DIM(code, 0))
