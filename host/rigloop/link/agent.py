"""The host's end of the protocol: one command in flight, resent until it is answered."""

from collections.abc import Callable
from threading import RLock
from typing import Any

from google.protobuf.message import DecodeError

from rigloop.link.framing import FrameReader, encode_frame
from rigloop.link.port import LinkError, Port
from rigloop_codegen.errors import CheckError
from rigloop_kernels.samples import take_samples
from rigloop_proto import CHUNK_BYTES, MAX_COMMAND_FRAME_BYTES, PROTOCOL_HASH, messages

BOOT_S = 2.5  # a bootloader takes bytes as its own commands, so none are sent while one may be running
REPLY_S = 0.04
PATIENCE_S = 0.3  # of silence, after which a reset is suspected
MAX_ATTEMPTS = 50
MAX_DESCRIPTION_BYTES = 2**15
LAST_SEQUENCE = 127


class FirmwareError(CheckError):
    """The device runs other firmware than the host expects."""


class Agent:
    """`samples` collects (tick, values) as they come, and `state` and `tick` follow the device's replies."""

    def __init__(self, port: Port) -> None:
        self.port = port
        self.samples: list[tuple[int, list[float]]] = []
        self.on_debug: Callable[[str, float], None] = lambda text, value: None
        self.state: int = messages.STATE_IDLE
        self.tick = self.greetings = 0
        self.reply_s = REPLY_S
        self.heard_s = self.sent_s = port.now_s()
        self.reader = FrameReader()
        self.lock = RLock()  # held by the thread that is using the link
        self._hello: messages.Hello | None = None
        self._status: messages.Status | None = None
        self._reply = messages.Reply()
        self._sequence = 0
        self._unanswered = b""

    @property
    def is_free(self) -> bool:
        return not self._unanswered

    def connect(self) -> messages.Description:
        """Waits in silence for the device's greeting, asks for one if none came, and reads who it is."""
        self.listen(BOOT_S)
        self._check_protocol()
        for _ in range(3):
            self._hello = None
            try:
                self.call(identify=messages.Identify())
            except LinkError as error:
                self._check_protocol()
                raise LinkError(
                    f"No Rigloop firmware answers on {self.port.name}. Check the port and `baud`, or put the "
                    "firmware there with `rigloop flash`."
                ) from error
            if hello := self._check_protocol():
                size = min(hello.description_bytes, MAX_DESCRIPTION_BYTES)
                return messages.Description.FromString(self.read(messages.REGION_DESCRIPTION, size))
        raise LinkError(f"The device on {self.port.name} answers, but its greeting is lost. Check the cable.")

    def _check_protocol(self) -> messages.Hello | None:
        if self._hello and self._hello.protocol_hash != PROTOCOL_HASH:
            raise FirmwareError(
                f"The firmware on {self.port.name} speaks protocol {self._hello.protocol_hash:08x}, and this "
                f"Rigloop {PROTOCOL_HASH:08x}. Run `rigloop flash` again."
            )
        return self._hello

    def listen(self, seconds: float) -> None:
        """Sends nothing, until a sound frame comes or the time is up."""
        deadline_s = self.port.now_s() + seconds
        while (left_s := deadline_s - self.port.now_s()) > 0 and not self.receive(left_s):
            pass

    def receive(self, timeout_s: float = 0.0) -> bool:
        """Takes in what has come. True if there was a sound frame."""
        data = self.port.read(timeout_s)
        while data and (more := self.port.read(0)):
            data += more
        frames = self.reader.feed(data)
        for frame in take_samples(frames, self.samples):
            try:
                event = messages.ToHost.FromString(frame)
            except DecodeError:
                self.reader.dropped += 1
                continue
            match event.WhichOneof("event"):
                case "reply":
                    self._take_reply(event.reply)
                case "status":
                    self._status = event.status
                case "hello":
                    self._hello = event.hello
                    self.greetings += 1
                case "debug":
                    self.on_debug(event.debug.text, event.debug.value)
        if frames:
            self.heard_s = self.port.now_s()
        return bool(frames)

    def _take_reply(self, reply: messages.Reply) -> None:
        self.state, self.tick = reply.state, reply.tick
        if self._unanswered and reply.sequence == self._sequence:
            self._reply, self._unanswered = reply, b""

    def post(self, **command: Any) -> None:
        """Sends a command and does not wait. It takes the place of one that is unanswered."""
        self._sequence = self._sequence % LAST_SEQUENCE + 1
        frame = encode_frame(messages.ToDevice(sequence=self._sequence, **command).SerializeToString())
        if len(frame) > MAX_COMMAND_FRAME_BYTES:
            raise ValueError(f"a command of {len(frame)} bytes would overflow the device's buffer")
        self._unanswered, self.sent_s = frame, self.port.now_s()
        self.port.write(frame)

    def _await_reply(self, seconds: float) -> None:
        while self._unanswered and (left_s := self.sent_s + seconds - self.port.now_s()) > 0:
            self.receive(left_s)

    def call(self, *, takes_s: float = 0.0, **command: Any) -> messages.Reply:
        """Sends a command until it is answered. `takes_s` is how long the device may be busy with it."""
        with self.lock:
            return self._call(takes_s, command)

    def _call(self, takes_s: float, command: dict[str, Any]) -> messages.Reply:
        self._await_reply(self.reply_s)
        self.post(**command)
        quiet_since_s, listened, greetings = self.sent_s, False, self.greetings
        for _ in range(MAX_ATTEMPTS):
            self._await_reply(self.reply_s + takes_s)
            if self._unanswered and self.port.now_s() - max(self.heard_s, quiet_since_s) > PATIENCE_S:
                if listened:
                    break
                self.listen(BOOT_S)
                quiet_since_s, listened = self.port.now_s(), True
            if not self._unanswered:
                return self._reply
            if self.greetings != greetings and not command.keys() & {"identify", "query", "stop"}:
                self._unanswered = b""  # it was meant for the device as it was before
                raise LinkError(f"The device on {self.port.name} was reset. Check its supply.")
            self.sent_s = self.port.now_s()
            self.port.write(self._unanswered)
        self._unanswered = b""
        raise LinkError(f"The device on {self.port.name} does not answer. Check the cable and its supply.")

    def demand(self, **command: Any) -> messages.Reply:
        """As `call`, for a command that must succeed."""
        reply = self.call(**command)
        if reply.result != messages.RESULT_OK:
            name = next(key for key in command if key != "takes_s")
            result = messages.Result.Name(reply.result)
            raise FirmwareError(f"The device refused the command {name} with {result}.")
        return reply

    def status(self) -> messages.Status:
        for _ in range(MAX_ATTEMPTS):
            self._status = None
            self.demand(query=messages.Query())
            if self._status is not None:
                return self._status
        raise LinkError(f"The link to {self.port.name} loses every status. Check the cable.")

    def read(self, region: int, size: int, start: int = 0) -> bytes:
        chunks = (
            {"region": region, "offset": offset, "length": min(CHUNK_BYTES, size - offset)}
            for offset in range(start, size, CHUNK_BYTES)
        )
        return b"".join(self.demand(read=chunk).data for chunk in chunks)

    def write(self, region: int, data: bytes, known: bytes = b"") -> None:
        """Leaves out the chunks that the region is `known` to hold."""
        for offset in range(0, len(data), CHUNK_BYTES):
            if (chunk := data[offset : offset + CHUNK_BYTES]) != known[offset : offset + CHUNK_BYTES]:
                self.demand(write={"region": region, "offset": offset, "data": chunk})
