"""The programs that builds need, and the cache of what they made."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from zlib import crc32

from platformdirs import user_cache_path

from rigloop.files import replacing
from rigloop_codegen.errors import UserError

PACKAGES = {
    "cc": "build-essential",
    "avr-gcc": "gcc-avr avr-libc arduino-core-avr",
    "avrdude": "avrdude",
    "arm-none-eabi-gcc": "gcc-arm-none-eabi libnewlib-arm-none-eabi",
}
KEPT_S = 30 * 24 * 3600
OBJECTS = "rigloop-objects"  # the folder of SCons's cache
IMAGE = re.compile(r"images/[0-9a-f]{32}-[0-9a-f]{8}\.image")
OBJECT = re.compile(rf"{OBJECTS}/[0-9A-F]{{2}}/[0-9a-f]{{32,64}}")
SHOWN_LINES = 15


class BuildError(UserError):
    """A compiler or PlatformIO refused. `output` is all that it said."""

    def __init__(self, what: str, output: str) -> None:
        lines = [line for line in output.splitlines() if line.strip()]
        first = next((i for i, line in enumerate(lines) if "error" in line.lower()), len(lines) - SHOWN_LINES)
        super().__init__("\n".join([f"{what} failed:", *lines[max(first - 1, 0) :][:SHOWN_LINES]]))
        self.output = output


def missing(what: str, packages: str) -> UserError:
    return UserError(f"{what} is not installed. On Debian or Ubuntu: sudo apt-get install {packages}")


def find_program(name: str) -> Path:
    if found := shutil.which(name):
        return Path(found)
    raise missing(name, PACKAGES[name])


def native_compiler() -> list[str]:
    """The program in `CC`, or `cc`. Windows and macOS have none, so there pip installs Zig's Clang."""
    if chosen := shutil.which(os.environ.get("CC", "")):
        return [chosen]
    if sys.platform == "linux":
        return [str(find_program("cc"))]
    return [str(files("ziglang") / ("zig.exe" if sys.platform == "win32" else "zig")), "cc"]


def warning_flags() -> list[str]:
    """Warnings stop the project's own tests. They do not stop a user whose compiler has new ones."""
    return ["-Wall", "-Wextra", "-Wno-unused-parameter", *["-Werror"] * ("RIGLOOP_WERROR" in os.environ)]


def run_program(
    what: str, command: Sequence[object], folder: Path, environment: Mapping[str, str] | None = None
) -> None:
    done = subprocess.run(
        [str(word) for word in command],
        cwd=folder,
        env={**os.environ, **(environment or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise BuildError(what, done.stdout)


def write_files(folder: Path, contents: Mapping[str, str]) -> None:
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content, encoding="utf-8")


def cache_folder() -> Path:
    return Path(os.environ.get("RIGLOOP_CACHE") or user_cache_path("rigloop")).absolute()


def cached(key: object, make: Callable[[Path], Path]) -> Path:
    """The file that `make` leaves in an empty folder. It is made once for each key, and again if damaged."""
    stem = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
    images = cache_folder() / "images"
    for path in images.glob(f"{stem}-*.image"):
        with suppress(FileNotFoundError):  # other builds come and go meanwhile
            if path.name == _image_name(stem, path):
                os.utime(path)
                return path
            path.unlink()
            _sweep(OBJECT, 0)  # what damaged an image may have damaged its parts
    with TemporaryDirectory(prefix="rigloop-") as folder:
        made = make(Path(folder))
        path = images / _image_name(stem, made)
        with replacing(path) as temporary:
            shutil.copy(made, temporary)
    _sweep(IMAGE, KEPT_S)
    _sweep(OBJECT, KEPT_S)
    return path


def _image_name(stem: str, content: Path) -> str:
    return f"{stem}-{crc32(content.read_bytes()):08x}.image"


def _sweep(own: re.Pattern[str], age_s: float) -> None:
    """Removes old files, but only those with a name that Rigloop gives."""
    root = cache_folder()
    for path in (*root.glob("images/*"), *root.glob(f"{OBJECTS}/*/*")):
        with suppress(FileNotFoundError):
            if (
                own.fullmatch(path.relative_to(root).as_posix())
                and path.stat().st_mtime < time.time() - age_s
            ):
                path.unlink()


def stamp(program: Path) -> tuple[str, int]:
    """Changes when a compiler is replaced."""
    return str(program.resolve()), program.stat().st_mtime_ns
