"""Unpacks the frames of the link: COBS(message, CRC-16), with zeros between them."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport uint8_t, uint16_t
from libc.string cimport memchr, memcpy

cdef enum:
    LONGEST_FRAME = 1024
    FULL_BLOCK = 255  # the COBS code after which no zero follows
    POLYNOMIAL = 0x1021  # of CRC-16/CCITT-FALSE

MAX_FRAME_BYTES = LONGEST_FRAME

cdef uint16_t[256] REMAINDERS
for byte in range(256):
    remainder = byte << 8
    for _ in range(8):
        remainder = (remainder << 1 ^ POLYNOMIAL * (remainder >> 15)) & 0xFFFF
    REMAINDERS[byte] = remainder


cdef inline Py_ssize_t decode(const uint8_t* at, const uint8_t* end, uint8_t* body) noexcept:
    """The length of the message that is then in `body`, or less than 0 for a damaged frame."""
    cdef Py_ssize_t i, code, length = 0
    cdef uint16_t crc = 0xFFFF
    while at < end:
        code = at[0]
        if code > end - at:
            return -1
        memcpy(body + length, at + 1, code - 1)
        length += code - 1
        at += code
        if code != FULL_BLOCK and at < end:
            body[length] = 0
            length += 1
    for i in range(length):
        crc = crc << 8 ^ REMAINDERS[crc >> 8 ^ body[i]]
    return -1 if crc else length - 2


def unpack(bytes stream):
    """The messages of the sound frames, the count of the other frames, and the bytes after the last zero."""
    cdef const uint8_t* at = <const uint8_t*>PyBytes_AS_STRING(stream)
    cdef const uint8_t* end = at + len(stream)
    cdef const uint8_t* zero = <const uint8_t*>memchr(at, 0, end - at)
    cdef uint8_t[LONGEST_FRAME] body
    cdef Py_ssize_t length, dropped = 0
    cdef list messages = []
    while zero:
        if zero > at:
            length = decode(at, zero, body) if zero - at <= LONGEST_FRAME else -1
            if length < 0:
                dropped += 1
            else:
                messages.append(PyBytes_FromStringAndSize(<char*>body, length))
        at = zero + 1
        zero = <const uint8_t*>memchr(at, 0, end - at)
    return messages, dropped, PyBytes_FromStringAndSize(<const char*>at, end - at)
