"""ROS bags through rosbags, and MCAP files of ROS, protobuf or JSON messages through mcap."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from rigloop.extras import import_extra
from rigloop.logs.options import LogOptions
from rigloop.logs.records import flattened, take_stamp_s
from rigloop.logs.streams import Stream, merged
from rigloop.logs.table import Column, Table, chosen_parts
from rigloop_codegen.errors import UserError

HOUSEKEEPING = ("/rosout", "/rosout_agg", "/parameter_events", "/clock", "/diagnostics", "/tf_static")

Message = tuple[str, int, object]  # its topic, the nanosecond at which it was recorded, and its fields


def read(path: Path, options: LogOptions) -> list[Table]:
    """Messages go by their headers' stamps if all have stamps, in order, and else by the recorder's clock."""

    def choose(topics: set[str]) -> list[str]:
        offered = topics if options.variables else topics - set(HOUSEKEEPING)
        return chosen_parts(str(path), "topic", sorted(offered), options)

    # Each field has its own times, since the joints or frames of one topic may come in separate messages.
    fields: dict[str, list[tuple[float, float, float]]] = defaultdict(list)
    for topic, recorded_ns, message in (_mcap if path.suffix.lower() == ".mcap" else _bag)(path, choose):
        record = flattened(message, "/")
        stamp_s = take_stamp_s(record, "/")
        for name, value in record.items():
            if isinstance(value, int | float):
                fields[f"{topic}/{name}"].append((recorded_ns / 1e9, stamp_s, value))
    arrays = {name: np.array(rows).T for name, rows in fields.items()}
    are_stamped = all(
        stamps_s[0] > 0 and (np.diff(stamps_s) >= 0).all() for _, stamps_s, _ in arrays.values()
    )
    streams = [
        Stream(stamps_s if are_stamped else recorded_s, [Column(name, values)])
        for name, (recorded_s, stamps_s, values) in arrays.items()
    ]
    return [merged(str(path), streams)]


def _bag(path: Path, choose: Callable[[set[str]], list[str]]) -> Iterator[Message]:
    types = import_extra("rosbags.typesys", "logs")
    standard = types.get_typestore(types.Stores.LATEST)  # older ROS 2 bags carry no definitions
    from rosbags.highlevel import AnyReader

    with AnyReader([path], default_typestore=standard) as reader:
        topics = choose({each.topic for each in reader.connections if each.msgtype in reader.typestore.types})
        wanted = [each for each in reader.connections if each.topic in topics]
        for connection, recorded_ns, data in reader.messages(wanted) if wanted else ():
            yield connection.topic, recorded_ns, reader.deserialize(data, connection.msgtype)


def _mcap(path: Path, choose: Callable[[set[str]], list[str]]) -> Iterator[Message]:
    with path.open("rb") as file:
        reader = import_extra("mcap.reader", "logs").make_reader(file)
        if not (summary := reader.get_summary()):
            raise UserError(f"{path} has no index. Repair it with `mcap recover`.")

        @cache
        def decoder(channel_id: int) -> Callable[[bytes], object]:
            channel = summary.channels[channel_id]
            return _decoder(channel.message_encoding, summary.schemas.get(channel.schema_id))

        topics = choose({channel.topic for channel in summary.channels.values()})
        for _, channel, message in reader.iter_messages(topics):
            yield channel.topic, message.log_time, decoder(channel.id)(message.data)


def _decoder(encoding: str, schema: Any) -> Callable[[bytes], object]:
    if encoding == "json":
        return json.loads
    if encoding == "protobuf":
        decode = import_extra("mcap_protobuf.decoder", "logs").DecoderFactory().decoder_for(encoding, schema)
        return lambda data: _protobuf_fields(decode(data))
    if encoding not in ("cdr", "ros1") or schema.encoding not in ("ros1msg", "ros2msg"):
        raise ValueError(f"its messages are in {encoding}, with a schema in {schema and schema.encoding}")
    types = import_extra("rosbags.typesys", "logs")
    name = schema.name if "/msg/" in schema.name else schema.name.replace("/", "/msg/")
    store = types.get_typestore(types.Stores.EMPTY)
    store.register(types.get_types_from_msg(schema.data.decode(), name))
    return partial(store.deserialize_cdr if encoding == "cdr" else store.deserialize_ros1, typename=name)


def _protobuf_fields(value: Any) -> object:
    """With the fields that are 0, which the message leaves out."""
    if hasattr(value, "DESCRIPTOR"):
        fields = [
            each for each in value.DESCRIPTOR.fields if not each.has_presence or value.HasField(each.name)
        ]
        return {each.name: _protobuf_fields(getattr(value, each.name)) for each in fields}
    return (
        value if isinstance(value, int | float | str | bytes) else [_protobuf_fields(each) for each in value]
    )
