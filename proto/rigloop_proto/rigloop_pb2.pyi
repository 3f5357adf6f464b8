from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Region(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    REGION_DESCRIPTION: _ClassVar[Region]
    REGION_TUNABLES: _ClassVar[Region]
    REGION_INPUTS: _ClassVar[Region]
    REGION_OUTPUTS: _ClassVar[Region]
    REGION_TRIAL: _ClassVar[Region]

class Result(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    RESULT_OK: _ClassVar[Result]
    RESULT_UNSUPPORTED: _ClassVar[Result]
    RESULT_OUT_OF_RANGE: _ClassVar[Result]
    RESULT_BAD_CHECKSUM: _ClassVar[Result]
    RESULT_WRONG_STATE: _ClassVar[Result]

class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    STATE_IDLE: _ClassVar[State]
    STATE_ARMING: _ClassVar[State]
    STATE_RUNNING: _ClassVar[State]
    STATE_WATCHING: _ClassVar[State]
    STATE_FAULT: _ClassVar[State]

class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    REASON_NONE: _ClassVar[Reason]
    REASON_FINISHED: _ClassVar[Reason]
    REASON_STOPPED: _ClassVar[Reason]
    REASON_SWITCH: _ClassVar[Reason]
    REASON_POWER_ON: _ClassVar[Reason]
    REASON_RESET: _ClassVar[Reason]
    REASON_LIMIT: _ClassVar[Reason]
    REASON_NOT_FINITE: _ClassVar[Reason]
    REASON_OVERRUN: _ClassVar[Reason]
    REASON_COMMAND_EXPIRED: _ClassVar[Reason]
    REASON_HOST_SILENT: _ClassVar[Reason]
    REASON_SENSOR_LOST: _ClassVar[Reason]
    REASON_WATCHDOG: _ClassVar[Reason]
    REASON_BROWN_OUT: _ClassVar[Reason]
    REASON_NO_RESPONSE: _ClassVar[Reason]
    REASON_SATURATED: _ClassVar[Reason]
    REASON_BAD_PIN: _ClassVar[Reason]
REGION_DESCRIPTION: Region
REGION_TUNABLES: Region
REGION_INPUTS: Region
REGION_OUTPUTS: Region
REGION_TRIAL: Region
RESULT_OK: Result
RESULT_UNSUPPORTED: Result
RESULT_OUT_OF_RANGE: Result
RESULT_BAD_CHECKSUM: Result
RESULT_WRONG_STATE: Result
STATE_IDLE: State
STATE_ARMING: State
STATE_RUNNING: State
STATE_WATCHING: State
STATE_FAULT: State
REASON_NONE: Reason
REASON_FINISHED: Reason
REASON_STOPPED: Reason
REASON_SWITCH: Reason
REASON_POWER_ON: Reason
REASON_RESET: Reason
REASON_LIMIT: Reason
REASON_NOT_FINITE: Reason
REASON_OVERRUN: Reason
REASON_COMMAND_EXPIRED: Reason
REASON_HOST_SILENT: Reason
REASON_SENSOR_LOST: Reason
REASON_WATCHDOG: Reason
REASON_BROWN_OUT: Reason
REASON_NO_RESPONSE: Reason
REASON_SATURATED: Reason
REASON_BAD_PIN: Reason

class Channel(_message.Message):
    __slots__ = ("name", "unit")
    NAME_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    name: str
    unit: str
    def __init__(self, name: _Optional[str] = ..., unit: _Optional[str] = ...) -> None: ...

class Description(_message.Message):
    __slots__ = ("board", "rate_hz", "sensors", "actuators", "structure_hash", "rig_hash", "tunables_hash", "trial_rows")
    BOARD_FIELD_NUMBER: _ClassVar[int]
    RATE_HZ_FIELD_NUMBER: _ClassVar[int]
    SENSORS_FIELD_NUMBER: _ClassVar[int]
    ACTUATORS_FIELD_NUMBER: _ClassVar[int]
    STRUCTURE_HASH_FIELD_NUMBER: _ClassVar[int]
    RIG_HASH_FIELD_NUMBER: _ClassVar[int]
    TUNABLES_HASH_FIELD_NUMBER: _ClassVar[int]
    TRIAL_ROWS_FIELD_NUMBER: _ClassVar[int]
    board: str
    rate_hz: float
    sensors: _containers.RepeatedCompositeFieldContainer[Channel]
    actuators: _containers.RepeatedCompositeFieldContainer[Channel]
    structure_hash: int
    rig_hash: int
    tunables_hash: int
    trial_rows: int
    def __init__(self, board: _Optional[str] = ..., rate_hz: _Optional[float] = ..., sensors: _Optional[_Iterable[_Union[Channel, _Mapping]]] = ..., actuators: _Optional[_Iterable[_Union[Channel, _Mapping]]] = ..., structure_hash: _Optional[int] = ..., rig_hash: _Optional[int] = ..., tunables_hash: _Optional[int] = ..., trial_rows: _Optional[int] = ...) -> None: ...

class Identify(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Read(_message.Message):
    __slots__ = ("region", "offset", "length")
    REGION_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    region: Region
    offset: int
    length: int
    def __init__(self, region: _Optional[_Union[Region, str]] = ..., offset: _Optional[int] = ..., length: _Optional[int] = ...) -> None: ...

class Write(_message.Message):
    __slots__ = ("region", "offset", "data")
    REGION_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    region: Region
    offset: int
    data: bytes
    def __init__(self, region: _Optional[_Union[Region, str]] = ..., offset: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...

class Commit(_message.Message):
    __slots__ = ("checksum",)
    CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    checksum: int
    def __init__(self, checksum: _Optional[int] = ...) -> None: ...

class Save(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Evaluate(_message.Message):
    __slots__ = ("reset",)
    RESET_FIELD_NUMBER: _ClassVar[int]
    reset: bool
    def __init__(self, reset: _Optional[bool] = ...) -> None: ...

class Start(_message.Message):
    __slots__ = ("ticks", "every", "controller", "driven", "untethered", "watch", "zero_only")
    TICKS_FIELD_NUMBER: _ClassVar[int]
    EVERY_FIELD_NUMBER: _ClassVar[int]
    CONTROLLER_FIELD_NUMBER: _ClassVar[int]
    DRIVEN_FIELD_NUMBER: _ClassVar[int]
    UNTETHERED_FIELD_NUMBER: _ClassVar[int]
    WATCH_FIELD_NUMBER: _ClassVar[int]
    ZERO_ONLY_FIELD_NUMBER: _ClassVar[int]
    ticks: int
    every: int
    controller: bool
    driven: bool
    untethered: bool
    watch: bool
    zero_only: bool
    def __init__(self, ticks: _Optional[int] = ..., every: _Optional[int] = ..., controller: _Optional[bool] = ..., driven: _Optional[bool] = ..., untethered: _Optional[bool] = ..., watch: _Optional[bool] = ..., zero_only: _Optional[bool] = ...) -> None: ...

class Drive(_message.Message):
    __slots__ = ("values", "first_tick", "row_ticks", "until_tick")
    VALUES_FIELD_NUMBER: _ClassVar[int]
    FIRST_TICK_FIELD_NUMBER: _ClassVar[int]
    ROW_TICKS_FIELD_NUMBER: _ClassVar[int]
    UNTIL_TICK_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedScalarFieldContainer[float]
    first_tick: int
    row_ticks: int
    until_tick: int
    def __init__(self, values: _Optional[_Iterable[float]] = ..., first_tick: _Optional[int] = ..., row_ticks: _Optional[int] = ..., until_tick: _Optional[int] = ...) -> None: ...

class Stop(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Clear(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Query(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ToDevice(_message.Message):
    __slots__ = ("sequence", "identify", "read", "write", "commit", "evaluate", "drive", "start", "stop", "clear", "query", "save")
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    IDENTIFY_FIELD_NUMBER: _ClassVar[int]
    READ_FIELD_NUMBER: _ClassVar[int]
    WRITE_FIELD_NUMBER: _ClassVar[int]
    COMMIT_FIELD_NUMBER: _ClassVar[int]
    EVALUATE_FIELD_NUMBER: _ClassVar[int]
    DRIVE_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    CLEAR_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    SAVE_FIELD_NUMBER: _ClassVar[int]
    sequence: int
    identify: Identify
    read: Read
    write: Write
    commit: Commit
    evaluate: Evaluate
    drive: Drive
    start: Start
    stop: Stop
    clear: Clear
    query: Query
    save: Save
    def __init__(self, sequence: _Optional[int] = ..., identify: _Optional[_Union[Identify, _Mapping]] = ..., read: _Optional[_Union[Read, _Mapping]] = ..., write: _Optional[_Union[Write, _Mapping]] = ..., commit: _Optional[_Union[Commit, _Mapping]] = ..., evaluate: _Optional[_Union[Evaluate, _Mapping]] = ..., drive: _Optional[_Union[Drive, _Mapping]] = ..., start: _Optional[_Union[Start, _Mapping]] = ..., stop: _Optional[_Union[Stop, _Mapping]] = ..., clear: _Optional[_Union[Clear, _Mapping]] = ..., query: _Optional[_Union[Query, _Mapping]] = ..., save: _Optional[_Union[Save, _Mapping]] = ...) -> None: ...

class Hello(_message.Message):
    __slots__ = ("protocol_hash", "description_bytes")
    PROTOCOL_HASH_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_BYTES_FIELD_NUMBER: _ClassVar[int]
    protocol_hash: int
    description_bytes: int
    def __init__(self, protocol_hash: _Optional[int] = ..., description_bytes: _Optional[int] = ...) -> None: ...

class Reply(_message.Message):
    __slots__ = ("sequence", "result", "data", "state", "tick")
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    TICK_FIELD_NUMBER: _ClassVar[int]
    sequence: int
    result: Result
    data: bytes
    state: State
    tick: int
    def __init__(self, sequence: _Optional[int] = ..., result: _Optional[_Union[Result, str]] = ..., data: _Optional[bytes] = ..., state: _Optional[_Union[State, str]] = ..., tick: _Optional[int] = ...) -> None: ...

class Status(_message.Message):
    __slots__ = ("reason", "channel", "zeroed", "missed_ticks", "worst_tick_us", "dropped_frames", "trial_rows", "trial_every", "trial_reason", "trial_channel")
    REASON_FIELD_NUMBER: _ClassVar[int]
    CHANNEL_FIELD_NUMBER: _ClassVar[int]
    ZEROED_FIELD_NUMBER: _ClassVar[int]
    MISSED_TICKS_FIELD_NUMBER: _ClassVar[int]
    WORST_TICK_US_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FRAMES_FIELD_NUMBER: _ClassVar[int]
    TRIAL_ROWS_FIELD_NUMBER: _ClassVar[int]
    TRIAL_EVERY_FIELD_NUMBER: _ClassVar[int]
    TRIAL_REASON_FIELD_NUMBER: _ClassVar[int]
    TRIAL_CHANNEL_FIELD_NUMBER: _ClassVar[int]
    reason: Reason
    channel: int
    zeroed: bool
    missed_ticks: int
    worst_tick_us: int
    dropped_frames: int
    trial_rows: int
    trial_every: int
    trial_reason: Reason
    trial_channel: int
    def __init__(self, reason: _Optional[_Union[Reason, str]] = ..., channel: _Optional[int] = ..., zeroed: _Optional[bool] = ..., missed_ticks: _Optional[int] = ..., worst_tick_us: _Optional[int] = ..., dropped_frames: _Optional[int] = ..., trial_rows: _Optional[int] = ..., trial_every: _Optional[int] = ..., trial_reason: _Optional[_Union[Reason, str]] = ..., trial_channel: _Optional[int] = ...) -> None: ...

class Sample(_message.Message):
    __slots__ = ("tick", "values")
    TICK_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    tick: int
    values: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, tick: _Optional[int] = ..., values: _Optional[_Iterable[float]] = ...) -> None: ...

class Debug(_message.Message):
    __slots__ = ("text", "value")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    text: str
    value: float
    def __init__(self, text: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...

class ToHost(_message.Message):
    __slots__ = ("hello", "reply", "sample", "status", "debug")
    HELLO_FIELD_NUMBER: _ClassVar[int]
    REPLY_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    DEBUG_FIELD_NUMBER: _ClassVar[int]
    hello: Hello
    reply: Reply
    sample: Sample
    status: Status
    debug: Debug
    def __init__(self, hello: _Optional[_Union[Hello, _Mapping]] = ..., reply: _Optional[_Union[Reply, _Mapping]] = ..., sample: _Optional[_Union[Sample, _Mapping]] = ..., status: _Optional[_Union[Status, _Mapping]] = ..., debug: _Optional[_Union[Debug, _Mapping]] = ...) -> None: ...
