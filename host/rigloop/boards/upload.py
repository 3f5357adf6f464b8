"""Uploads a project, also to a board that has no serial port yet, and opens the port that it then has."""

import time
from dataclasses import replace
from pathlib import Path

from rigloop.boards.board import ESPRESSIF_USB, Board
from rigloop.boards.platformio import run_platformio
from rigloop.boards.project import Project
from rigloop_codegen.errors import UserError

# PlatformIO's Pico platform wants a port, though its uploader finds the bootloader on USB by itself.
NO_PORT = "bootloader"
NATIVE_USB_FLAGS = ("-DARDUINO_USB_MODE=1", "-DARDUINO_USB_CDC_ON_BOOT=1")
APPEAR_S = 15.0  # Windows installs a driver for a device that it has not seen before


def usb_vendors() -> dict[str, int]:
    """Of each USB serial port."""
    from serial.tools.list_ports import comports

    return {port.device: port.vid for port in comports() if port.vid is not None}


def own_ports(board: Board) -> list[str]:
    return [port for port, vendor in usb_vendors().items() if vendor == board.usb_vendor]


def is_blank(board: Board, port: str | None) -> bool:
    """Whether the board can only be in its bootloader. A `port` may be the one that it is going to have."""
    if not board.loads_without_port or (port and ("://" in port or Path(port).exists())):
        return False
    return port not in usb_vendors() and not own_ports(board)


def for_socket(project: Project, port: str | None) -> Project:
    """An ESP32-S3 or C3 answers on its own USB, unless `port` is a bridge to its UART or the rig decides."""
    is_decided = any("ARDUINO_USB_CDC_ON_BOOT" in flag for flag in project.build_flags)
    if project.board.usb_vendor != ESPRESSIF_USB or is_decided:
        return project
    vendors = usb_vendors() if port else {}
    for name in (port, str(Path(port or "").resolve())):  # it may be a link, as in /dev/serial/by-id
        if name in vendors and vendors[name] != ESPRESSIF_USB:
            return project
    return replace(project, build_flags=(*NATIVE_USB_FLAGS, *project.build_flags))


def upload_to_blank(project: Project, folder: Path) -> str:
    """Gives the port that appears."""
    board = project.board
    advice = "Plug it in with its BOOTSEL button held, or press a Teensy's button, and flash again."
    try:
        run_platformio(project, folder, NO_PORT)
    except UserError as error:
        raise UserError(f"{error}\nThe {board.name} has no serial port. {advice}") from error
    deadline_s = time.monotonic() + APPEAR_S
    while not (ports := own_ports(board)):
        if time.monotonic() > deadline_s:
            raise UserError(f"No serial port of the {board.name} appeared after the upload. {advice}")
        time.sleep(0.2)
    return ports[0]
