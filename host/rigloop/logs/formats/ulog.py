"""PX4's ULog files, through pyulog."""

from pathlib import Path

from rigloop.extras import import_extra
from rigloop.logs.options import LogOptions
from rigloop.logs.streams import Stream, merged
from rigloop.logs.table import Column, Table, chosen_parts


def read(path: Path, options: LogOptions) -> list[Table]:
    with path.open("rb") as file:
        recorded = import_extra("pyulog", "logs").ULog(file).data_list
    topics = {each.name + f".{each.multi_id}" * bool(each.multi_id): each.data for each in recorded}
    streams = []
    for topic in chosen_parts(str(path), "topic", list(topics), options):
        fields = {
            name: x for name, x in topics[topic].items() if not name.startswith(("timestamp", "_padding"))
        }
        columns = [Column(f"{topic}/{name}", values.astype(float)) for name, values in fields.items()]
        streams.append(Stream(topics[topic]["timestamp"] / 1e6, columns))
    return [merged(str(path), streams)]
