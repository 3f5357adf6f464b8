"""Runs PlatformIO: offline with the compilers on PATH where they serve, or with its official platforms."""

import json
import os
import shutil
import sys
from pathlib import Path

import rigloop_firmware
from rigloop.boards.board import AVR_CLOCK_HZ, Board
from rigloop.boards.project import Project, fill_in
from rigloop.boards.tools import (
    OBJECTS,
    cache_folder,
    find_program,
    run_program,
    stamp,
    warning_flags,
    write_files,
)
from rigloop.files import regenerate

ARDUINO_AVR = Path(os.environ.get("RIGLOOP_ARDUINO_AVR", "/usr/share/arduino/hardware/arduino/avr"))
OFFLINE_PLATFORM = rigloop_firmware.ROOT / "platform"
OFFLINE_CONFIG = "offline.ini"
OFFLINE_BOARDS = "offline-boards"
COMPILERS = {"avr": "avr-gcc", "m4": "arm-none-eabi-gcc"}
QUIET = {
    "PLATFORMIO_SETTING_ENABLE_TELEMETRY": "no",
    "PLATFORMIO_DISABLE_UPGRADE_CHECK": "true",
    "PLATFORMIO_NO_ANSI": "true",
}


def builds_offline(project: Project) -> bool:
    board = project.board
    has_tools = bool(shutil.which("avr-gcc")) and (ARDUINO_AVR / "cores").is_dir()
    return board.family == "m4" or (board.family == "avr" and board.platform == "atmelavr" and has_tools)


def project_files(project: Project) -> dict[str, str]:
    def config(platform: str, flags: list[str], boards_dir: str = "") -> str:
        values = vars(project) | {
            "boards_dir": boards_dir,
            "platform": platform,
            "flags": [*flags, *project.flags],
        }
        return fill_in("platformio.ini", **values)

    files = {f"src/{name}": source for name, source in project.sources.items()}
    if builds_offline(project):
        files[OFFLINE_CONFIG] = config(f"symlink://{OFFLINE_PLATFORM}", warning_flags(), OFFLINE_BOARDS)
        files[f"{OFFLINE_BOARDS}/{project.board.platformio_id}.json"] = _manifest(project.board)
    if project.board.platform:
        files["platformio.ini"] = config(project.board.platform, [])
    return files


def _manifest(board: Board) -> str:
    """The board as PlatformIO describes one."""
    build: dict[str, object] = {"mcu": board.chip}
    upload: dict[str, object] = {"maximum_size": board.flash_bytes, "maximum_ram_size": board.ram_bytes}
    if avr := board.avr:
        build |= {"f_cpu": f"{AVR_CLOCK_HZ}L", "variant": avr.variant, "extra_flags": f"-D{avr.define}"}
        upload |= {"protocol": avr.protocol, "speed": avr.upload_baud}
    about = {"name": board.name, "vendor": "", "url": "", "frameworks": ["arduino"] if board.avr else []}
    return json.dumps(about | {"build": build, "upload": upload}, indent=2)


def toolchain_key(project: Project) -> object:
    """What a build depends on besides its own files."""
    if not builds_offline(project):
        return None
    scripts = rigloop_firmware.sources("platform/builder/*.*")
    return stamp(find_program(COMPILERS[project.board.family])), scripts, str(ARDUINO_AVR)


def write_project(project: Project, folder: Path) -> None:
    """Replaces the generated sources in a project's folder."""
    regenerate(folder, project_files(project), "src/rl_config.h")


def run_platformio(project: Project, folder: Path, upload_port: str | None = None) -> Path:
    """Builds the project that was written to the folder, uploads it on request, and gives its ELF file."""
    command = [sys.executable, "-m", "platformio", "run"]
    environment = QUIET | {"PLATFORMIO_BUILD_DIR": str(folder.absolute() / ".pio" / "build")}
    if builds_offline(project):
        if upload_port:
            find_program("avrdude")
        (cache_folder() / OBJECTS).mkdir(parents=True, exist_ok=True)
        command += ["--project-conf", OFFLINE_CONFIG]
        environment |= {
            "PLATFORMIO_CORE_DIR": str(_offline_core(folder.absolute() / ".pio" / "core")),
            "RIGLOOP_ARDUINO_AVR": str(ARDUINO_AVR),
            "RIGLOOP_OBJECT_CACHE": str(cache_folder() / OBJECTS),
        }
    if upload_port:
        command += ["--target", "upload", "--upload-port", upload_port]
    what = f"The upload to {upload_port}" if upload_port else f"The build for the {project.board.name}"
    run_program(what, command, folder, environment)
    return folder / ".pio" / "build" / project.board.environment / "firmware.elf"


def _offline_core(folder: Path) -> Path:
    """A state folder for PlatformIO in which SCons from PyPI stands for the package that it would fetch."""
    from platformio.dependencies import get_core_dependencies

    package = {"name": "tool-scons", "version": get_core_dependencies()["tool-scons"].lstrip("~^")}
    spec = {"owner": "platformio", "name": "tool-scons", "id": None, "requirements": None, "uri": None}
    files = {
        "scons.py": "import SCons.Script\n\nSCons.Script.main()\n",
        "package.json": json.dumps(package),
        ".piopm": json.dumps(package | {"type": "tool", "spec": spec}),
    }
    write_files(folder / "packages" / "tool-scons", files)
    return folder
