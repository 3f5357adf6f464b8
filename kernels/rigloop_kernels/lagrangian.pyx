"""Euler-Lagrange terms f(q) g(dq), streamed over a log in blocks that stay in the cache.

f is a monomial in the angles' sines and cosines and the prismatic positions; g is 1, a speed or a product
of two. A term's equation for coordinate i is d/dt p - e, with the momentum p and the force e.
"""

cimport cython
from libc.stdint cimport int32_t
from libc.string cimport memset

import numpy as np

include "float64.pxi"

cdef enum:
    BLOCK = 256  # samples, beyond one window


@cython.final
cdef class Monomials:
    """Factor 0 is 1. Factor k is factor `factors[k, 0]` times variable `factors[k, 1]`: variable 2 i is
    sin q_i, or q_i if it is prismatic, and 2 i + 1 is cos q_i. `terms` are rows (factor, speed, speed), with
    -1 for no speed, which comes last. One thread uses an instance at a time.
    """

    cdef const int32_t[:, ::1] factors, terms
    cdef const unsigned char[::1] prismatic
    cdef unsigned char[:, ::1] depends  # [factor, coordinate]
    cdef Py_ssize_t n
    cdef double[:, :, ::1] f  # [factor, value | slope for each coordinate | rate of change, sample]
    cdef double[:, ::1] variables, slopes, speeds  # speeds end with a row of ones
    cdef double[::1] p, e

    def __init__(self, factors, terms, prismatic):
        self.factors, self.terms, self.prismatic, self.n = factors, terms, prismatic, len(prismatic)
        depends = np.zeros((len(factors), self.n), np.uint8)
        for k in range(1, len(factors)):
            depends[k] = depends[factors[k, 0]]
            depends[k, factors[k, 1] // 2] = 1
        self.depends = depends

    def weak_form(self, const double[:, ::1] q, const double[:, ::1] dq, const Py_ssize_t[::1] starts,
                  const double[::1] weights, const double[::1] rates):
        """out[term, window, i] = -sum(rates p + weights e) over the window that begins at starts[window].

        q and dq are [coordinate, sample]; `starts` increase.
        """
        cdef Py_ssize_t length = weights.shape[0], windows = starts.shape[0], first = 0, last, count, k, i, w
        if windows and (starts[0] < 0 or starts[windows - 1] + length > q.shape[1]):
            raise ValueError("a window lies outside the samples")
        result = np.zeros((self.terms.shape[0], windows, self.n))
        cdef double[:, :, ::1] out = result
        cdef Py_ssize_t capacity = BLOCK + 2 * length, at
        cdef bint has_p, has_e
        self.reserve(capacity)
        with nogil:
            while first < windows:
                last = first + 1
                while last < windows and starts[last] + length - starts[first] <= capacity:
                    last += 1
                count = starts[last - 1] + length - starts[first]
                self.tabulate(q, dq, starts[first], count)
                for k in range(self.terms.shape[0]):
                    for i in range(self.n):
                        has_p, has_e = self.momentum(k, i, count), self.force(k, i, count)
                        for w in range(first, last):
                            at = starts[w] - starts[first]
                            if has_p:
                                out[k, w, i] -= dot(&self.p[at], &rates[0], length)
                            if has_e:
                                out[k, w, i] -= dot(&self.e[at], &weights[0], length)
                first = last
        return result

    def combined(self, const double[:, ::1] q, const double[:, ::1] dq, const double[::1] coefficients):
        """out[0, i, sample] = p and out[1, i, sample] = e, of the terms' sum with these coefficients."""
        result = np.zeros((2, self.n, q.shape[1]))
        cdef double[:, :, ::1] out = result
        cdef Py_ssize_t first = 0, count, k, i
        self.reserve(BLOCK)
        with nogil:
            while first < q.shape[1]:
                count = min(<Py_ssize_t>BLOCK, q.shape[1] - first)
                self.tabulate(q, dq, first, count)
                for k in range(self.terms.shape[0]):
                    for i in range(self.n):
                        if self.momentum(k, i, count):
                            add_scaled(&out[0, i, first], &self.p[0], coefficients[k], count)
                        if self.force(k, i, count):
                            add_scaled(&out[1, i, first], &self.e[0], coefficients[k], count)
                first += count
        return result

    cdef reserve(self, Py_ssize_t samples):
        self.f = np.zeros((self.factors.shape[0], self.n + 2, samples))
        self.variables, self.slopes = np.ones((2, 2 * self.n, samples))
        self.speeds = np.ones((self.n + 1, samples))
        self.p, self.e = np.zeros((2, samples))
        self.f[0, 0, :] = 1

    cdef void tabulate(self, const double[:, ::1] q, const double[:, ::1] dq, Py_ssize_t first,
                       Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i, k, t, parent, variable
        cdef const double* angle
        cdef double* sine
        cdef double* cosine
        for i in range(self.n):
            angle, sine, cosine = &q[i, first], &self.variables[2 * i, 0], &self.variables[2 * i + 1, 0]
            memcpy(&self.speeds[i, 0], &dq[i, first], count * sizeof(double))
            if self.prismatic[i]:
                memcpy(sine, angle, count * sizeof(double))
                continue
            sines(sine, angle, 0, count)
            sines(cosine, angle, 0.5, count)
            memcpy(&self.slopes[2 * i, 0], cosine, count * sizeof(double))
            set_product(&self.slopes[2 * i + 1, 0], -1, sine, &self.speeds[self.n, 0], count)
        for k in range(1, self.factors.shape[0]):
            parent, variable = self.factors[k, 0], self.factors[k, 1]
            set_product(&self.f[k, 0, 0], 1, &self.f[parent, 0, 0], &self.variables[variable, 0], count)
            memset(&self.f[k, self.n + 1, 0], 0, count * sizeof(double))
            for i in range(self.n):
                if not self.depends[k, i]:
                    continue
                set_product(&self.f[k, 1 + i, 0], 1, &self.f[parent, 1 + i, 0],
                            &self.variables[variable, 0], count)
                if i == variable // 2:
                    add_product(&self.f[k, 1 + i, 0], &self.f[parent, 0, 0], &self.slopes[variable, 0], count)
                add_product(&self.f[k, self.n + 1, 0], &self.f[k, 1 + i, 0], &self.speeds[i, 0], count)

    cdef inline bint momentum(self, Py_ssize_t k, Py_ssize_t i, Py_ssize_t count) noexcept nogil:
        """Sets p, unless it is zero. The momentum of a term with one speed is left to `force`."""
        cdef Py_ssize_t a = self.terms[k, 1], b = self.terms[k, 2]
        if b < 0 or (i != a and i != b):
            return False
        set_product(&self.p[0], 2 if a == b else 1, &self.f[self.terms[k, 0], 0, 0],
                    &self.speeds[a + b - i, 0], count)
        return True

    cdef inline bint force(self, Py_ssize_t k, Py_ssize_t i, Py_ssize_t count) noexcept nogil:
        """Sets e, unless it is zero. With one speed, d/dt p needs no acceleration, so it is taken exactly:
        terms that add up to a total derivative then cancel to rounding.
        """
        cdef Py_ssize_t t, factor = self.terms[k, 0], a = self.terms[k, 1], b = self.terms[k, 2]
        cdef bint own_speed = b < 0 and a == i
        cdef double* e = &self.e[0]
        cdef const double* slope = &self.f[factor, 1 + i, 0]
        cdef const double* first = &self.speeds[self.n if a < 0 else a, 0]
        cdef const double* second = &self.speeds[self.n if b < 0 else b, 0]
        if not (self.depends[factor, i] or own_speed):
            return False
        for t in range(count):
            e[t] = slope[t] * first[t] * second[t]
        if own_speed:
            add_scaled(e, &self.f[factor, self.n + 1, 0], -1, count)
        return True


cdef inline void set_product(double* out, double scale, const double* a, const double* b,
                             Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t t
    for t in range(count):
        out[t] = scale * a[t] * b[t]


cdef inline void add_product(double* out, const double* a, const double* b, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t t
    for t in range(count):
        out[t] += a[t] * b[t]


cdef inline void add_scaled(double* out, const double* a, double scale, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t t
    for t in range(count):
        out[t] += scale * a[t]
