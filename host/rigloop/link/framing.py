"""Frames on the wire: 0x00, COBS(message, CRC-16), 0x00."""

from binascii import crc_hqx

from cobs import cobs

from rigloop_kernels.frames import MAX_FRAME_BYTES, unpack

DELIMITER = b"\0"


def crc16(data: bytes) -> int:
    """CRC-16/CCITT-FALSE. It is 0 for a message followed by its own CRC."""
    return crc_hqx(data, 0xFFFF)


def encode_frame(message: bytes) -> bytes:
    # The leading delimiter ends whatever noise came before.
    return b"".join([DELIMITER, cobs.encode(message + crc16(message).to_bytes(2, "big")), DELIMITER])


class FrameReader:
    """Splits a byte stream into messages. Damaged and oversized frames are dropped and counted."""

    def __init__(self) -> None:
        self.dropped = 0
        self._partial = b""

    def feed(self, data: bytes) -> list[bytes]:
        messages, dropped, partial = unpack(self._partial + data)
        self._partial = partial[: MAX_FRAME_BYTES + 1]  # enough to know later that it was too long
        self.dropped += dropped
        return messages
