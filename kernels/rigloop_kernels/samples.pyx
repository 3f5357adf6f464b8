"""The work that the host does for every sample: from its message to a row, and from rows to CSV."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.conversion cimport PyOS_double_to_string
from cpython.mem cimport PyMem_Free
from libc.math cimport fabs, signbit
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, strlen

cdef enum:
    # A tag is 8 * field + wire type: ToHost.sample, Sample.tick and Sample.values of rigloop.proto.
    SAMPLE_TAG = 0x1A
    TICK_TAG = 0x08
    VALUES_TAG = 0x12
    VALUE_DIGITS = 9  # give a float32 back
    COUNT_DIGITS = 10  # of the time, and of the samples lost
    CELL_BYTES = 24

cdef double[15] TENS = [1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14]


cdef struct Cursor:
    const uint8_t* at
    const uint8_t* end


cdef inline int64_t take_field(Cursor* cursor, uint8_t tag) noexcept:
    """The 32-bit varint after this tag, or -1 if another comes next."""
    cdef int64_t value = 0
    cdef int i
    if cursor.at < cursor.end and cursor.at[0] == tag:
        for i in range(1, min(6, cursor.end - cursor.at)):
            value |= <int64_t>(cursor.at[i] & 0x7F) << 7 * (i - 1)
            if cursor.at[i] < 0x80:
                cursor.at += i + 1
                return <uint32_t>value
    return -1


cdef inline bint takes_the_rest(Cursor* cursor, uint8_t tag) noexcept:
    cdef int64_t length = take_field(cursor, tag)
    return length == cursor.end - cursor.at


def take_samples(list messages, list samples):
    """Appends (tick, values) for each `ToHost` message that is a sample, and gives the other messages."""
    cdef list others = [], values
    cdef bytes message
    cdef Cursor cursor
    cdef int64_t tick
    cdef Py_ssize_t i
    cdef float value = 0
    for message in messages:
        cursor.at = <const uint8_t*>PyBytes_AS_STRING(message)
        cursor.end = cursor.at + len(message)
        if takes_the_rest(&cursor, SAMPLE_TAG):
            tick = max(take_field(&cursor, TICK_TAG), 0)  # a field of 0 is left out
            if takes_the_rest(&cursor, VALUES_TAG) and (cursor.end - cursor.at) % 4 == 0:
                values = [None] * ((cursor.end - cursor.at) // 4)
                for i in range(len(values)):
                    memcpy(&value, cursor.at + 4 * i, 4)
                    values[i] = value
                samples.append((tick, values))
                continue
        others.append(message)
    return others


def make_rows(given, Py_ssize_t channels, int64_t next_tick, int64_t every, double rate_hz):
    """Rows of doubles: the time, the channels, and the count of samples lost before.

    A sample that comes again, or has other channels, is left out. Ticks wrap at 2**32, and the time does not.
    Also gives the tick that is then expected, and the sum of the lost.
    """
    cdef list samples = list(given)
    cdef Py_ssize_t i, width = channels + 2
    cdef bytes rows = PyBytes_FromStringAndSize(NULL, len(samples) * width * sizeof(double))
    cdef char* place = PyBytes_AS_STRING(rows)
    cdef int64_t tick, ahead, lost = 0
    cdef list values
    for tick, values in samples:
        ahead = <uint32_t>(tick - next_tick)
        if ahead < 0x80000000 and len(values) == channels:
            place = put_double(place, (next_tick + ahead) / rate_hz)
            for i in range(channels):
                place = put_double(place, values[i])
            place = put_double(place, ahead // every)
            lost += ahead // every
            next_tick += ahead + every
    return rows[: place - PyBytes_AS_STRING(rows)], next_tick, lost


cdef inline char* put_double(char* place, double value) noexcept:
    memcpy(place, &value, sizeof(double))
    return place + sizeof(double)


def csv_lines(bytes rows, Py_ssize_t channels):
    """Of what `make_rows` gave."""
    cdef Py_ssize_t row, column, width = channels + 2, count = len(rows) // (width * sizeof(double))
    cdef bytes text = PyBytes_FromStringAndSize(NULL, count * width * CELL_BYTES)
    cdef char* place = PyBytes_AS_STRING(text)
    cdef double value = 0
    for row in range(count):
        for column in range(width):
            memcpy(&value, PyBytes_AS_STRING(rows) + (row * width + column) * sizeof(double), sizeof(double))
            place = put_decimal(place, value, VALUE_DIGITS if 0 < column <= channels else COUNT_DIGITS)
            place[0] = c"," if column <= channels else c"\n"
            place += 1
    return text[: place - PyBytes_AS_STRING(text)]


cdef inline char* put_decimal(char* place, double value, int digits) except NULL:
    """The same text as "%.*g" gives, which is five times slower and so gets only the hard cases."""
    cdef double size = fabs(value)
    cdef int decimals = digits + 3, count = 0
    cdef char[CELL_BYTES] backwards
    if not (1e-4 <= size < TENS[digits - 1] or size == 0):
        return put_any_decimal(place, value, digits)
    while size * TENS[decimals] >= TENS[digits]:
        decimals -= 1
    size *= TENS[decimals]
    cdef unsigned long long whole = <int64_t>(size + 0.5)
    if fabs(size - <int64_t>whole) > 0.4999:  # the product's own rounding may have decided
        return put_any_decimal(place, value, digits)
    if not whole:
        decimals = 0
    while decimals and whole % 10 == 0:
        whole //= 10
        decimals -= 1
    while whole or count <= decimals:
        backwards[count] = c"0" + whole % 10
        whole //= 10
        count += 1
    place[0] = c"-"
    place += signbit(value) != 0
    while count:
        if count == decimals:
            place[0] = c"."
            place += 1
        count -= 1
        place[0] = backwards[count]
        place += 1
    return place


cdef char* put_any_decimal(char* place, double value, int digits) except NULL:
    cdef char* text = PyOS_double_to_string(value, c"g", digits, 0, NULL)
    cdef size_t length = strlen(text)
    memcpy(place, text, length)
    PyMem_Free(text)
    return place + length
