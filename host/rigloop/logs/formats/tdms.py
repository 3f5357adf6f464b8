"""LabVIEW's TDMS files, through npTDMS. Each group is a recording."""

from pathlib import Path
from typing import Any

import numpy as np

from rigloop.extras import import_extra
from rigloop.logs.binary import column_of, require_one_length
from rigloop.logs.options import LogOptions, check_size
from rigloop.logs.streams import Stream, merged
from rigloop.logs.table import Table, chosen_parts, one_kind


def read(path: Path, options: LogOptions) -> list[Table]:
    with import_extra("nptdms", "logs").TdmsFile.open(str(path)) as file:
        groups = {group.name: [each for each in group.channels() if len(each)] for group in file.groups()}
        names = chosen_parts(str(path), "group", [name for name in groups if groups[name]], options)
        tables = [_table(f"{path}[{name}]" if names[1:] else str(path), groups[name]) for name in names]
    return one_kind(str(path), tables, names)


def _table(source: str, channels: list[Any]) -> Table:
    check_size(source, max(map(len, channels)), len(channels))
    columns = [column_of(source, channel.name, channel[:]) for channel in channels]
    for column, channel in zip(columns, channels, strict=True):
        column.unit = column.unit or channel.properties.get("unit_string", "")
    if not all("wf_increment" in channel.properties for channel in channels):
        require_one_length(source, {channel.name: len(channel) for channel in channels}, "samples")
        steps_s = {channel.properties.get("wf_increment") for channel in channels} - {None}
        return Table(source, columns, constants={"dt": steps_s.pop()} if len(steps_s) == 1 else {})
    starts = [channel.properties.get("wf_start_time") for channel in channels]
    streams = []
    for column, channel, start in zip(columns, channels, starts, strict=True):
        start_s = channel.properties.get("wf_start_offset", 0.0)
        start_s += 0 if None in starts else (start - starts[0]) / np.timedelta64(1, "s")
        streams.append(
            Stream(start_s + channel.properties["wf_increment"] * np.arange(len(channel)), [column])
        )
    return merged(source, streams)
