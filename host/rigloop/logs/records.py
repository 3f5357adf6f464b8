"""Nested messages, as JSON, YAML and ROS have them, as flat records."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

MOST_ELEMENTS = 64  # of an array in a message; an image or a scan is no set of channels
STAMP_FIELDS = (("secs", "nsecs"), ("sec", "nanosec"), ("sec", "nsec"))

Record = dict[str, Any]


def flattened(message: object, joint: str) -> Record:
    """Each number and word under its whole path. Joints and frames go by their names, not their order."""
    record: Record = {}

    def add(path: str, value: Any) -> None:
        if isinstance(value, int | float | str) or value is None:
            record[path] = value
            return
        prefix = path and path + joint
        if is_dataclass(value):  # whose constants are in capitals
            value = {f.name: getattr(value, f.name) for f in fields(value) if f.name == f.name.lower()}
        if isinstance(value, Mapping):
            names: Any = value.get("name")
            for key, inner in value.items():
                if _is_list(names) and _is_list(inner) and len(inner) == len(names) <= MOST_ELEMENTS:
                    for name, element in zip(names, _listed(inner), strict=True):
                        add(f"{prefix}{name}{joint}{key}", element)
                else:
                    add(f"{prefix}{key}", inner)
        elif _is_list(value) and len(value) <= MOST_ELEMENTS:
            for i, element in enumerate(_listed(value)):
                name = _own_name(element)
                add(f"{prefix}{name}" if name else f"{path}[{i}]", element)

    add("", message)
    return {path: value for path, value in record.items() if not _is_bookkeeping(path, joint)}


def take_stamp_s(record: Record, joint: str) -> float:
    """Removes the stamp of a ROS message's header, and gives it. 0 if there is none."""
    for names in STAMP_FIELDS:
        whole, part = (joint.join(["header", "stamp", name]) for name in names)
        if whole in record and part in record:
            return int(record.pop(whole)) + int(record.pop(part)) / 1e9
    return 0.0


def _is_list(value: object) -> bool:
    return isinstance(value, list | np.ndarray)


def _listed(values: Any) -> list[Any]:
    return list(values.tolist() if isinstance(values, np.ndarray) else values)


def _own_name(element: object) -> str:
    values = element if isinstance(element, Mapping) else getattr(element, "__dict__", {})
    name = values.get("child_frame_id", values.get("name"))
    return name if isinstance(name, str) else ""


def _is_bookkeeping(path: str, joint: str) -> bool:
    return path.endswith((f"header{joint}seq", "__msgtype__"))
