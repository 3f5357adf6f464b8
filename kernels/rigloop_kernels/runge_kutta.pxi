# Adaptive explicit Runge-Kutta on a tape whose inputs are (state, inputs) and whose outputs are the
# state's derivative. Each lane has its own step size, and takes the next trajectory when it has finished.
# `lanes` is a literal wherever it is an argument, so the loops across lanes are vectorised or vanish.

cimport cython

import numpy as np

cdef double SAFETY = 0.85

cdef enum:
    LANES = 64


cdef struct Lanes:
    Py_ssize_t trajectory[LANES]  # negative: idle
    Py_ssize_t row[LANES]
    double t[LANES]
    double h[LANES]
    double start[LANES]  # the times of its row and the next
    double end[LANES]
    double wanted_step[LANES]
    double last_reach[LANES]  # the step that would just have met the tolerance
    double most_growth[LANES]
    double steps_left[LANES]
    double error[LANES]  # beside the tolerance
    double needs_care[LANES]  # it is at the end of its row, or can go no further


def are_times(const double[::1] times):
    """Whether there are two or more, which are finite and increase."""
    cdef Py_ssize_t i, last = times.shape[0] - 1
    for i in range(last):
        if not times[i] < times[i + 1]:
            return False
    return last > 0 and math.isfinite(times[0]) and math.isfinite(times[last])


cdef aligned_zeros(Py_ssize_t count):
    memory = np.zeros(count + 8)
    return memory[(64 - memory.ctypes.data % 64) // 8:][:count]


cdef inline void advance(double* x, const double* y, const double* h, const double* weights,
                         const double* slopes, Py_ssize_t stages, Py_ssize_t width,
                         Py_ssize_t lanes) noexcept nogil:
    """x = y + h (weights @ slopes). `width` is a multiple of `lanes` and of 8."""
    cdef Py_ssize_t i = 0, j, v, vectors = 2 if lanes == 1 else 8
    cdef vector sums[8]
    cdef vector step
    while i < width:
        for v in range(vectors):
            sums[v] = ZERO_VECTOR
        for j in range(stages):
            if lanes == 1 or weights[j] != 0:
                for v in range(vectors):
                    sums[v] += vector_at(slopes + j * width + i)[v] * weights[j]
        for v in range(vectors):
            if lanes == 1:
                step = h[0] - ZERO_VECTOR
            else:
                step = vector_at(h + (i & (lanes - 1)))[v]
            vector_at(x + i)[v] = vector_at(y + i)[v] + step * sums[v]
        i += vectors * vector_width()


cdef inline double choose(bint condition, double a, double b) noexcept nogil:
    """By their bits, since the compiler will not vectorise a loop with many conditional expressions."""
    cdef real_bits mask = -<real_bits>condition
    return from_bits(to_bits(a) & mask | to_bits(b) & ~mask)


cdef inline void size_next_step(Lanes* each, Py_ssize_t lane, bint is_eighth_order) noexcept nogil:
    """By Gustafsson's controller: where steps have been shrinking, they will go on."""
    cdef double h = each.h[lane], wanted = each.wanted_step[lane], last_reach = each.last_reach[lane]
    cdef double error = each.error[lane], t = each.t[lane], end = each.end[lane]
    cdef double root = math.sqrt(math.sqrt(math.sqrt(error + 1e-30)))  # far cheaper than a power
    cdef double room = 1 / (root if is_eighth_order else root * math.sqrt(root))
    cdef double trend = h * room / last_reach
    cdef double factor = SAFETY * room * choose((error <= 1) & (trend < 1), trend, 1)
    factor = choose(factor > 0.2, min(factor, each.most_growth[lane]), 0.2)
    # A step that was cut short says little about the next.
    each.last_reach[lane] = choose(error <= 1, choose(h == wanted, h * min(room, 2), 0), last_reach)
    wanted = choose((error <= 1) & (h != wanted), wanted, h * factor)
    t = choose(error <= 1, choose(h >= end - t, end, t + h), t)
    each.most_growth[lane] = choose(error <= 1, 10, 1)
    each.steps_left[lane] -= 1
    each.wanted_step[lane] = wanted
    each.t[lane] = t
    each.needs_care[lane] = choose((t < end) & (each.steps_left[lane] > 0) & (t + 0.1 * wanted > t), 0, 1)


cdef class RungeKutta:
    """`stages` is the Butcher matrix and `nodes` its row sums. The rows of `weights` give the step, its
    error estimate, and a cruder estimate that tempers the first (or zeros). The error grows as h^order,
    for order 8 or 5.
    """

    cdef Machine machine
    cdef const double[:, ::1] stages, weights
    cdef const double[::1] nodes, times
    cdef const double[:, :, :] inputs
    cdef double[:, :, ::1] states
    cdef double[::1] slopes, sums, y, zeros, command, ramp
    cdef Py_ssize_t size, input_size, lanes, width, next_trajectory, busy, worst, max_steps
    cdef double order, rtol, atol, reached
    cdef bint interpolate

    def __init__(self, Machine machine, stages, nodes, weights, double order):
        self.machine, self.order = machine, order
        self.stages, self.nodes, self.weights = stages, nodes, weights
        self.size, self.lanes = machine.output_size, machine.space.lanes
        if machine.output_count != self.size or self.lanes not in (1, LANES):
            raise ValueError(f"a Runge-Kutta tape has scalar outputs, and 1 or {LANES} lanes")
        self.input_size = machine.input_size - self.size
        self.width = (self.size * self.lanes + 7) // 8 * 8
        self.slopes = aligned_zeros(len(nodes) * self.width)
        self.sums, self.y = aligned_zeros(3 * self.width), aligned_zeros(self.width)
        self.zeros = aligned_zeros(self.width)
        self.command, self.ramp = np.zeros((2, (self.input_size + 1) * self.lanes))

    def solve(self, const double[::1] times, const double[:, :, :] inputs, double[:, :, ::1] states,
              bint interpolate, double rtol, double atol, Py_ssize_t max_steps):
        """Fills states[batch, times, size] from its first row, under inputs[batch or 1, times, inputs].

        Gives the trajectory that ended earliest, and when. A step never crosses one of the times.
        """
        if (not 2 <= times.shape[0] == states.shape[1] == inputs.shape[1] or states.shape[2] != self.size
                or inputs.shape[0] not in (1, states.shape[0]) or inputs.shape[2] != self.input_size):
            raise ValueError("the times, inputs and states do not fit one another")
        self.times, self.inputs, self.states = times, inputs, states
        self.worst, self.reached = 0, math.INFINITY
        self.interpolate, self.rtol, self.atol, self.max_steps = interpolate, rtol, atol, max_steps
        with nogil:
            if self.lanes == 1:
                self.run(1)
            else:
                self.run(LANES)
        return self.worst, self.reached

    @cython.final
    cdef inline void run(self, Py_ssize_t lanes) noexcept nogil:
        cdef Lanes each
        cdef Py_ssize_t lane
        self.next_trajectory, self.busy = 0, lanes
        for lane in range(lanes):
            self.refill(&each, lane)
        while self.busy:
            for lane in range(lanes):
                each.h[lane] = min(each.wanted_step[lane], each.end[lane] - each.t[lane])
            self.find_slopes(&each, lanes)
            self.take_good_steps(&each, lanes)
            for lane in range(lanes):
                size_next_step(&each, lane, self.order == 8)
            for lane in range(lanes):
                if each.needs_care[lane] and each.trajectory[lane] >= 0:
                    self.end_row(&each, lane)

    @cython.final
    cdef inline void find_slopes(self, const Lanes* each, Py_ssize_t lanes) noexcept nogil:
        cdef Workspace* space = &self.machine.space
        cdef Py_ssize_t stage, i, lane, size = self.size, width = self.width
        cdef double* x = space.values + self.machine.input_offset
        cdef const int32_t* outputs = self.machine.outputs
        cdef const double* y = &self.y[0]
        cdef double* sums = &self.sums[0]
        cdef double* slopes = &self.slopes[0]
        cdef const double* weights
        cdef volatile double* newest
        cdef const double* command = &self.command[0]
        cdef const double* ramp = &self.ramp[0]
        cdef double node, last_weight, elapsed
        for stage in range(self.nodes.shape[0]):
            weights, node = &self.stages[stage, 0], self.nodes[stage]
            if lanes > 1:
                advance(x, y, each.h, weights, slopes, stage, width, lanes)
            elif stage == 0:
                memcpy(x, y, size * sizeof(double))
            else:  # the newest slope is read as scalars: a vector would wait long for those just stored
                advance(sums, y, each.h, weights, slopes, stage - 1, width, 1)
                last_weight = each.h[0] * weights[stage - 1]
                newest = slopes + (stage - 1) * width
                for i in range(size):
                    x[i] = sums[i] + last_weight * newest[i]
            for i in range(self.input_size):
                for lane in range(lanes):
                    elapsed = each.t[lane] - each.start[lane] + node * each.h[lane]
                    x[(size + i) * lanes + lane] = command[i * lanes + lane] + ramp[i * lanes + lane] * elapsed
            execute(space, self.machine.body)
            for i in range(size):
                if lanes == 1:
                    slopes[stage * width + i] = space.values[outputs[2 * i]]
                else:
                    copy_row(slopes + stage * width + i * lanes, space.values + outputs[2 * i], lanes)

    @cython.final
    cdef inline void take_good_steps(self, Lanes* each, Py_ssize_t lanes) noexcept nogil:
        cdef Py_ssize_t i, lane, at, size = self.size, width = self.width
        cdef double* y = &self.y[0]
        cdef double* changes = &self.sums[0]
        cdef double fine[LANES]
        cdef double crude[LANES]
        cdef double scale, moved, rtol = self.rtol, atol = self.atol
        for i in range(3):
            advance(changes + i * width, &self.zeros[0], each.h, &self.weights[i, 0], &self.slopes[0],
                    self.nodes.shape[0], width, lanes)
        for lane in range(lanes):
            fine[lane] = crude[lane] = 0
        for i in range(size):
            for lane in range(lanes):
                at = i * lanes + lane
                scale = 1 / (atol + rtol * max(math.fabs(y[at]), math.fabs(y[at] + changes[at])))
                fine[lane] += (changes[width + at] * scale) ** 2
                crude[lane] += (changes[2 * width + at] * scale) ** 2
        for lane in range(lanes):
            each.error[lane] = fine[lane] / math.sqrt((fine[lane] + 0.01 * crude[lane]) * size + 1e-300)
        for i in range(size):
            for lane in range(lanes):
                at = i * lanes + lane
                moved = y[at] + changes[at]
                y[at] = moved if each.error[lane] <= 1 else y[at]

    @cython.final
    cdef void end_row(self, Lanes* each, Py_ssize_t lane) noexcept nogil:
        """Or ends a trajectory that has run out of steps, or whose steps no longer move the time."""
        cdef Py_ssize_t i
        cdef double t = each.t[lane]
        if t >= each.end[lane]:
            each.row[lane] += 1
            each.steps_left[lane] += 1
            for i in range(self.size):
                self.states[each.trajectory[lane], each.row[lane], i] = self.y[i * self.lanes + lane]
        if (each.row[lane] + 1 == self.times.shape[0] or each.steps_left[lane] <= 0
                or not t + 0.1 * each.wanted_step[lane] > t):
            if t < self.reached:
                self.worst, self.reached = each.trajectory[lane], t
            self.refill(each, lane)
        else:
            self.begin_row(each, lane)

    @cython.final
    cdef void refill(self, Lanes* each, Py_ssize_t lane) noexcept nogil:
        cdef Py_ssize_t i, trajectory = self.next_trajectory
        cdef bint idle = trajectory == self.states.shape[0]
        each.trajectory[lane] = -1 if idle else trajectory
        each.row[lane] = 0
        each.t[lane] = each.start[lane] = each.end[lane] = self.times[0]
        each.wanted_step[lane] = 1e-3 * (self.times[1] - self.times[0])
        each.last_reach[lane] = 0
        each.most_growth[lane] = 10
        each.steps_left[lane] = self.max_steps
        for i in range(self.size):
            self.y[i * self.lanes + lane] = 0 if idle else self.states[trajectory, 0, i]
        if idle:
            self.busy -= 1
        else:
            self.next_trajectory += 1
            self.begin_row(each, lane)

    @cython.final
    cdef inline void begin_row(self, Lanes* each, Py_ssize_t lane) noexcept nogil:
        cdef Py_ssize_t i, row = each.row[lane], trajectory = each.trajectory[lane] if self.inputs.shape[0] > 1 else 0
        cdef double first, slope = 0, start = self.times[row], end = self.times[row + 1]
        each.start[lane], each.end[lane] = start, end
        for i in range(self.input_size):
            first = self.inputs[trajectory, row, i]
            if self.interpolate:
                slope = (self.inputs[trajectory, row + 1, i] - first) / (end - start)
            self.command[i * self.lanes + lane] = first
            self.ramp[i * self.lanes + lane] = slope
