"""Runs PlatformIO: offline with the compilers on PATH where they serve, or with its official platforms."""

import json
import os
import shutil
import ssl
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import rigloop_firmware
from rigloop.boards.board import Board
from rigloop.boards.project import Project, fill_in
from rigloop.boards.tools import (
    OBJECTS,
    PACKAGES,
    BuildError,
    cache_folder,
    find_program,
    run_program,
    stamp,
    warning_flags,
    write_files,
)
from rigloop.files import regenerate
from rigloop_codegen.errors import UserError

ARDUINO_AVR = Path(os.environ.get("RIGLOOP_ARDUINO_AVR", "/usr/share/arduino/hardware/arduino/avr"))
OFFLINE_PLATFORM = rigloop_firmware.ROOT / "platform"
OFFLINE_CONFIG = "offline.ini"
OFFLINE_BOARDS = "offline-boards"
REACH_S = 3.0
NETWORK_ERRORS = ("HTTPClientError", "InternetConnectionError")
QUIET = {
    "PLATFORMIO_SETTING_ENABLE_TELEMETRY": "no",
    "PLATFORMIO_DISABLE_UPGRADE_CHECK": "true",
    "PLATFORMIO_NO_ANSI": "true",
}


def builds_offline(project: Project) -> bool:
    board = project.board
    has_tools = bool(shutil.which("avr-gcc")) and (ARDUINO_AVR / "cores").is_dir()
    return board.family == "cortex-m" or bool(board.avr and board.platform == "atmelavr" and has_tools)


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
        defines = [f"-D{define}" for define in avr.defines.split()]
        build |= {"f_cpu": f"{board.clock_hz}L", "variant": avr.variant, "extra_flags": defines}
        upload |= {"protocol": avr.protocol, "speed": avr.upload_baud}
    about = {"name": board.name, "vendor": "", "url": "", "frameworks": ["arduino"] if board.avr else []}
    return json.dumps(about | {"build": build, "upload": upload}, indent=2)


def toolchain_key(project: Project) -> object:
    """What a build depends on besides its own files."""
    if not builds_offline(project):
        return None
    scripts = rigloop_firmware.sources("platform/builder/*.*")
    compiler = "avr-gcc" if project.board.avr else "arm-none-eabi-gcc"
    return stamp(find_program(compiler)), scripts, str(ARDUINO_AVR)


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
    elif not _is_installed(project.board.platform) and not _reaches(registry_url()):
        raise _no_network(project.board)
    if upload_port:
        command += ["--target", "upload", "--upload-port", upload_port]
    what = f"The upload to {upload_port}" if upload_port else f"The build for the {project.board.name}"
    try:
        run_program(what, command, folder, environment)
    except BuildError as error:
        if any(sign in error.output for sign in NETWORK_ERRORS):
            raise _no_network(project.board) from error
        raise
    return folder / ".pio" / "build" / project.board.environment / "firmware.elf"


def registry_url() -> str:
    from platformio import __registry_mirror_hosts__ as hosts

    return f"https://api.{hosts[0]}"


def _is_installed(platform: str) -> bool:
    from platformio.package.manager.platform import PlatformPackageManager

    return (
        "file://" in platform
        or "symlink://" in platform
        or bool(PlatformPackageManager().get_package(platform))
    )


def _reaches(url: str) -> bool:
    """PlatformIO itself would try for over a minute. Any answer counts."""
    try:
        urlopen(url, timeout=REACH_S).close()
    except OSError as error:
        return isinstance(error, HTTPError) or isinstance(getattr(error, "reason", None), ssl.SSLError)
    return True


def _no_network(board: Board) -> UserError:
    offline = f" Or, on Debian or Ubuntu: sudo apt-get install {PACKAGES['avr-gcc']}" if board.avr else ""
    return UserError(
        f"The first build for the {board.name} downloads its compiler and libraries, and there is no network "
        f"connection to PlatformIO's registry. Connect and try again; sim:native needs no network.{offline}"
    )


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
