"""Moves a `rig.toml` to another board: its pins, and the wiring table in its comments."""

import re
from collections.abc import Mapping
from typing import Any

import tomlkit

from rigloop.boards.board import Board, find_board
from rigloop.boards.pinout import Pin
from rigloop.boards.pins import choose_pins
from rigloop.rig import Rig

TABLE_ROW = re.compile(r"^#   (\w+(?:,? \w+)*) {2,}(\S.*)$", re.MULTILINE)  # pins, and what they go to
LOW_VOLTAGE = (
    "# This board's pins take 3.3 V. Bring each 5 V signal down to that with a divider or a level shifter;\n"
    "# an analog input's scale then holds as it is.\n"
)


def rewired(text: str, rig: Rig, board: Board) -> str:
    """`rig` is the text as loaded."""
    chosen = choose_pins(rig, board)
    document: Any = tomlkit.parse(text)
    document["board"] = board.name
    for table in ("sensors", "actuators"):
        for part in document.get(table, {}).values():
            if "pins" in part:
                part["pins"] = _moved(part["pins"].unwrap(), chosen)
    text = tomlkit.dumps(document)
    before = find_board(rig.board, rig.platform).pinout
    if not (before and board.pinout):
        return text

    labels = {str(old): str(new) for old, new in chosen.items()}
    for old, new in zip(before.i2c, board.pinout.i2c, strict=True):
        if old != new:
            spellings = [str(old), *(name for name, pin in before.names.items() if pin == old)]
            labels = dict.fromkeys(spellings, str(new)) | labels
    text = _relabelled(text, labels)
    if board.pinout.volts < before.volts:
        return LOW_VOLTAGE + "#\n" + text.replace("to 5V", "to 3.3V")
    return text


def _moved(pins: Any, chosen: Mapping[Pin, Pin]) -> Any:
    return [_moved(pin, chosen) for pin in pins] if isinstance(pins, list) else chosen[pins]


def _relabelled(text: str, labels: Mapping[str, str]) -> str:
    def label(row: re.Match[str]) -> str:
        if row[1].endswith(" pin"):
            return "Pin"
        return ", ".join(labels.get(pin, pin) for pin in row[1].split(", "))

    width = max((len(label(row)) for row in TABLE_ROW.finditer(text)), default=0)
    return TABLE_ROW.sub(lambda row: f"#   {label(row):{width}}  {row[2]}", text)
