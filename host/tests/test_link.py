"""Frames and messages: the C codec against Python's protobuf and cobs, and the host's own reader."""

import ctypes
import subprocess
from binascii import crc_hqx

import numpy as np
import pytest
from cobs import cobs
from google.protobuf.descriptor import FieldDescriptor
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.signal import max_len_seq

import rigloop_firmware
from rigloop.boards.tools import warning_flags, write_files
from rigloop.link.agent import Agent
from rigloop.link.framing import FrameReader, encode_frame
from rigloop.link.port import LinkError, Port, SerialPort
from rigloop.link.recording import Recorder
from rigloop.link.waveforms import FEEDBACK_TAPS, maximum_length_sequence
from rigloop.logs import read_log
from rigloop.system import Channel
from rigloop_codegen.errors import UserError
from rigloop_codegen.message_codec import generate_codec
from rigloop_kernels.samples import take_samples
from rigloop_proto import MAX_COMMAND_FRAME_BYTES, messages

quick = settings(max_examples=200, deadline=None, derandomize=True)
ECHO = """
#include "messages.h"
int echo(const uint8_t *in, uint8_t length, uint8_t *out)
{
    %s message;
    return rl_decode(in, length, &message) ? rl_encode(&message, out, 250) : -1;
}
"""


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    """For each kind of message, a codec that decodes it and encodes it again."""
    built = {}
    for kind, c_type in (
        (messages.ToDevice, "rl_to_device_message"),
        (messages.ToHost, "rl_to_host_message"),
    ):
        folder = tmp_path_factory.mktemp("codec")
        sources = rigloop_firmware.sources("core/frame.?", "core/protobuf.?")
        sources |= generate_codec(kind.DESCRIPTOR, kind.DESCRIPTOR) | {"echo.c": ECHO % c_type}
        write_files(folder, sources)
        units = [name for name in sources if name.endswith(".c")]
        flags = ["-std=c99", "-pedantic", *warning_flags(), "-shared", "-fPIC", "-o", "codec.so"]
        subprocess.run(["cc", *flags, *units], cwd=folder, check=True)
        built[kind] = library = ctypes.CDLL(str(folder / "codec.so"))
        library.rl_frame_seal.restype, library.rl_frame_take.restype = ctypes.c_uint8, ctypes.c_bool
    return built


def fields_of(descriptor):
    def values(field):
        if field.message_type:
            return fields_of(field.message_type)
        if field.enum_type:
            return st.sampled_from(list(field.enum_type.values_by_number))
        floats = st.floats(width=32, allow_nan=False)
        if field.is_repeated:
            return st.lists(floats, max_size=56)
        return {
            FieldDescriptor.TYPE_BOOL: st.booleans(),
            FieldDescriptor.TYPE_FLOAT: floats,
            FieldDescriptor.TYPE_BYTES: st.binary(max_size=200),
            FieldDescriptor.TYPE_STRING: st.text(max_size=40),
        }.get(field.type, st.integers(0, 2**32 - 1))

    plain = st.fixed_dictionaries(
        {}, optional={f.name: values(f) for f in descriptor.fields if not f.containing_oneof}
    )
    members = [st.fixed_dictionaries({f.name: values(f)}) for f in descriptor.fields if f.containing_oneof]
    return st.builds(lambda a, b: a | b, plain, st.one_of(st.just({}), *members))


def echoed(library, data):
    out = ctypes.create_string_buffer(256)
    length = library.echo(data, len(data), out)
    return None if length < 0 else out.raw[:length]


@pytest.mark.parametrize("kind", [messages.ToDevice, messages.ToHost])
def test_the_c_codec_agrees_with_protobuf(libraries, kind):
    @quick
    @given(fields_of(kind.DESCRIPTOR))
    def check(fields):
        message = kind(**fields)
        assert kind.FromString(echoed(libraries[kind], message.SerializeToString())) == message

    check()


def test_zero_values_and_empty_members_arrive(libraries):
    for fields in ({"drive": {"values": [0, 1, 2]}}, {"drive": {"values": [0]}}, {"stop": {}}, {}):
        message = messages.ToDevice(**fields)
        assert (
            echoed(libraries[messages.ToDevice], message.SerializeToString()) == message.SerializeToString()
        )


def test_the_c_codec_skips_unknown_fields_and_refuses_cut_ones(libraries):
    library, data = (
        libraries[messages.ToDevice],
        messages.ToDevice(write={"data": b"abc"}).SerializeToString(),
    )
    assert echoed(library, b"\xa0\x06\x01" + data + b"\x79" + bytes(8)) == data
    assert all(echoed(library, data[:cut]) is None for cut in range(1, len(data)))


def test_no_compiler_option_changes_a_messages_layout(tmp_path):
    """On an AVR, where nothing is padded."""
    codec = generate_codec(messages.ToDevice.DESCRIPTOR, messages.ToHost.DESCRIPTOR)
    probe = '#include "messages.h"\nint sizes[] = {sizeof(rl_to_device_message), sizeof(rl_to_host_message)};'
    write_files(tmp_path, rigloop_firmware.sources("core/protobuf.h") | codec | {"probe.c": probe})
    listings = {
        subprocess.check_output(["avr-gcc", option, "-S", "-o", "-", "probe.c"], cwd=tmp_path)
        for option in ("-fshort-enums", "-fno-short-enums", "-fpack-struct")
    }
    assert len(listings) == 1


def taken(library, stream):
    reader, message, length = ctypes.create_string_buffer(80), ctypes.c_void_p(), ctypes.c_uint8()
    return [
        ctypes.string_at(message, length.value)
        for byte in stream
        if library.rl_frame_take(reader, byte, ctypes.byref(message), ctypes.byref(length))
    ]


@quick
@given(st.binary(max_size=250))
@example(b"x" * 250)
@example(b"x" * 249 + b"\0")
def test_c_frames_are_those_of_cobs_with_a_ccitt_crc(libraries, message):
    library = libraries[messages.ToDevice]
    frame = b"\0" + cobs.encode(message + crc_hqx(message, 0xFFFF).to_bytes(2, "big")) + b"\0"
    buffer = ctypes.create_string_buffer(b"??" + message, 256)
    length = library.rl_frame_seal(buffer, len(message))
    assert buffer.raw[:length] == frame == encode_frame(message)
    assert taken(library, frame) == [message] * (len(frame) <= MAX_COMMAND_FRAME_BYTES)


def test_a_frame_one_byte_too_long_is_dropped_and_the_next_delivered(libraries):
    longest = b"x" * (MAX_COMMAND_FRAME_BYTES - 5)
    stream = b"\x80" + encode_frame(longest + b"x") + encode_frame(longest)
    assert taken(libraries[messages.ToDevice], stream) == [longest]


@pytest.mark.parametrize("length", [251, 252, 253, 254, 255, 506, 508])
@pytest.mark.parametrize("end", [b"", b"\0"])
def test_messages_at_cobs_block_boundaries_reach_the_host_and_not_the_device(libraries, length, end):
    message = bytes(1 + i % 255 for i in range(length)) + end
    assert FrameReader().feed(encode_frame(message)) == [message]
    assert taken(libraries[messages.ToDevice], encode_frame(message) + encode_frame(b"next")) == [b"next"]


@quick
@given(st.lists(st.binary(max_size=600), max_size=4), st.binary(max_size=30))
def test_the_host_unpacks_what_the_libraries_pack_and_survives_noise(sent, noise):
    reader = FrameReader()
    reader.feed(noise + b"\0")
    assert reader.feed(b"".join(map(encode_frame, sent))) == sent


@quick
@given(st.integers(0, 2**32 - 1), st.lists(st.floats(width=32, allow_nan=False), min_size=1, max_size=56))
def test_samples_are_read_as_protobuf_wrote_them(tick, values):
    sample = messages.ToHost(sample={"tick": tick, "values": values}).SerializeToString()
    others = [messages.ToHost(reply={"tick": tick}).SerializeToString(), sample[:-1], sample[:3], b""]
    samples = []
    assert take_samples([*others, sample], samples) == others
    assert samples == [(tick, values)]


def test_the_log_has_the_digits_that_printf_gives(tmp_path):
    rng = np.random.default_rng(0)
    spread = rng.normal(size=30_000) * 10.0 ** rng.integers(-8, 12, 30_000)
    edges = np.outer(10.0 ** np.arange(-6, 12), [1, 1 - 1e-16, 1 - 4e-10, 1 - 6e-10, 1.000000005]).ravel()
    values = [*spread, *spread.astype(np.float32), *edges, 0.0, -0.0, np.nan, -np.inf, -2.2e-308]
    recorder = Recorder([Channel("x")], 7, 1, tmp_path / "log.csv")
    recorder.add([(tick, [value]) for tick, value in enumerate(values)])
    recorder.close()
    expected = [f"{tick / 7:.10g},{value:.9g},0" for tick, value in enumerate(values)]
    assert (tmp_path / "log.csv").read_text().splitlines()[1:] == expected


def test_a_frame_may_be_split_at_any_offset():
    stream = encode_frame(b"\0ab\0") + encode_frame(b"cd")
    for cut in range(len(stream)):
        reader = FrameReader()
        assert reader.feed(stream[:cut]) + reader.feed(stream[cut:]) == [b"\0ab\0", b"cd"]


def test_every_flipped_bit_is_caught():
    frame = encode_frame(b"some \0 message")
    for bit in range(8, 8 * len(frame) - 8):
        damaged = bytearray(frame)
        damaged[bit // 8] ^= 1 << bit % 8
        assert FrameReader().feed(bytes(damaged)) == []


class Babbler(Port):
    """Sends noise without a delimiter, for ever."""

    name, clock_s, first_write_s = "babbler", 0.0, None

    def now_s(self):
        return self.clock_s

    def sleep(self, seconds):
        self.clock_s += seconds

    def read(self, timeout_s):
        self.clock_s += min(timeout_s, 0.01)
        return b"noise" * 100 * (timeout_s > 0)

    def write(self, data):
        self.first_write_s = self.first_write_s or self.clock_s

    def close(self):
        pass


def test_endless_noise_meets_a_deadline_and_a_booting_device_gets_silence():
    port = Babbler()
    with pytest.raises(LinkError, match="No Rigloop firmware answers"):
        Agent(port).connect()
    assert port.first_write_s >= 2 and port.clock_s < 10


def test_a_port_that_does_not_exist_is_named(tmp_path):
    with pytest.raises(UserError, match=r"Cannot open the port.*sim:uno"):
        SerialPort(str(tmp_path / "ttyACM9"), 500_000)


def test_the_log_marks_gaps_and_keeps_names_as_text(tmp_path):
    names = ["=1+1", 'a,"b"']
    recorder = Recorder([Channel(name) for name in names], 100, 1, tmp_path / "log.csv")
    recorder.add([(0, [1.0, 2.0]), (1, [0.1, np.float32(1e-7)]), (1, [9.0, 9.0]), (5, [3.0, 4.0])])
    assert (tmp_path / "log.csv").read_text().startswith("time,'=1+1,")  # and is there before it is closed
    recorder.close()
    log = read_log(tmp_path / "log.csv")
    assert log.names == [*names, "lost_before"] and log.time_s.tolist() == [0, 0.01, 0.05]
    assert log["lost_before"].tolist() == [0, 0, 3] and np.float32(log[names[1]][1]) == np.float32(1e-7)
    with pytest.raises(UserError, match="never overwritten"):
        Recorder([], 100, 1, tmp_path / "log.csv")


def test_log_time_goes_on_through_the_wrap_of_the_tick_count():
    recorder = Recorder([], 1000, 1)
    recorder.next_tick = 2**32 - 1
    recorder.add([(2**32 - 1, []), (0, []), (1, [])])
    assert np.diff(recorder.close()[:, 0]) == pytest.approx([1e-3, 1e-3], rel=1e-5) and not recorder.lost


def test_the_binary_sequences_are_scipys():
    for order in FEEDBACK_TAPS:
        np.testing.assert_array_equal(maximum_length_sequence(order), max_len_seq(order)[0])
