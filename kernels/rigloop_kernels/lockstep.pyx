"""Steps an emulated board and its plant in turn, for as long as nothing needs Python's attention."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport uint32_t, uintptr_t
from libc.string cimport memcpy

cnp.import_array()

ctypedef void (*BoardStep)(void* bench) noexcept nogil


cdef inline int assign(cnp.ndarray target, cnp.ndarray source) except -1:
    """target[:] = source, for a contiguous target of doubles."""
    cdef Py_ssize_t size = cnp.PyArray_SIZE(target)
    if (cnp.PyArray_SIZE(source) != size or cnp.PyArray_TYPE(source) != cnp.NPY_FLOAT64
            or not cnp.PyArray_ISCARRAY_RO(source)):
        raise ValueError(f"a step must give {size} doubles in a row")
    memcpy(cnp.PyArray_DATA(target), cnp.PyArray_DATA(source), size * sizeof(double))
    return 0


cdef class Lockstep:
    """from_board --drive--> driven --advance--> sensed --sense--> to_board

    `drive` and `sense` write to their second argument, and `advance` gives an array.
    `driven` starts with the plant's inputs. `sensed` has its `outputs`, then `noise`, then `from_board`.
    `draw_noise` gives many rows of that noise at once. While `is_held`, the plant does not advance.
    """

    cdef public bint is_held
    cdef object drive, advance, sense, draw_noise
    cdef cnp.ndarray from_board, driven, inputs, sensed, outputs, to_board
    cdef const double[:, ::1] noise_rows
    cdef Py_ssize_t noise_row

    def __init__(self, drive, advance, sense, draw_noise, cnp.ndarray from_board, cnp.ndarray driven,
                 Py_ssize_t inputs, cnp.ndarray sensed, Py_ssize_t outputs, cnp.ndarray to_board):
        self.drive = drive
        self.advance = advance
        self.sense = sense
        self.draw_noise = draw_noise
        self.from_board = from_board
        self.driven = driven
        self.inputs = driven[:inputs]
        self.sensed = sensed
        self.outputs = sensed[:outputs]
        self.to_board = to_board
        self.noise_rows = draw_noise()
        if len(sensed) != outputs + self.noise_rows.shape[1] + len(from_board):
            raise ValueError("what is sensed is the outputs, the noise and the board's outputs")

    cpdef void move(self):
        """The plant answers the board's last step."""
        self.drive(self.from_board, self.driven)
        if not self.is_held:
            assign(self.outputs, self.advance(self.inputs))
        self.update_board()

    cpdef void update_board(self):
        """With the plant's outputs as they are, and new noise."""
        cdef double* noise = <double*>cnp.PyArray_DATA(self.sensed) + cnp.PyArray_SIZE(self.outputs)
        cdef Py_ssize_t noises = self.noise_rows.shape[1]
        if noises:
            if self.noise_row == self.noise_rows.shape[0]:
                self.noise_rows = self.draw_noise()
                self.noise_row = 0
            memcpy(noise, &self.noise_rows[self.noise_row, 0], noises * sizeof(double))
            self.noise_row += 1
        memcpy(noise + noises, cnp.PyArray_DATA(self.from_board), cnp.PyArray_NBYTES(self.from_board))
        self.sense(self.sensed, self.to_board)

    def coast(self, Py_ssize_t most_steps, board, uintptr_t bench, cnp.ndarray watched):
        """Moves the plant and then steps the board, until a watched word of the bench leaves its range.

        `board` is a Python function, or the address of a C function of the bench. `watched` has a row of
        uint32 for each word: its offset in bytes, and its lowest and highest value. Gives the steps taken.
        """
        cdef const uint32_t* first = <uint32_t*>cnp.PyArray_DATA(watched)
        cdef const uint32_t* end = first + cnp.PyArray_SIZE(watched)
        cdef const uint32_t* row
        cdef BoardStep compiled = <BoardStep><uintptr_t>board if isinstance(board, int) else NULL
        cdef Py_ssize_t step
        for step in range(most_steps):
            row = first
            while row < end:
                if not row[1] <= (<const uint32_t*>(bench + row[0]))[0] <= row[2]:
                    return step
                row += 3
            self.move()
            if compiled:
                compiled(<void*>bench)
            else:
                board()
            PyErr_CheckSignals()
        return max(most_steps, 0)
