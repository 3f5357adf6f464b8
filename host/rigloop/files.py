"""Writing files so that a crash never leaves half of one, and no recording is lost."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from rigloop_codegen.errors import UserError

PathLike = str | os.PathLike[str]
BINARY_SUFFIXES = (".parquet", ".pq", ".mat", ".npz", ".npy")
LOG_SUFFIXES = (".csv", ".tsv", ".txt", ".log", ".dat", ".lvm", ".asc", *BINARY_SUFFIXES)


def not_a_log(path: PathLike) -> Path:
    """A place for a model or a page, which must not take that of a recording."""
    if Path(path).suffix.lower() in LOG_SUFFIXES and Path(path).exists():
        raise UserError(f"{path} looks like a recording, and is never overwritten. Choose another name.")
    return Path(path)


def refuse_overwriting(paths: Iterable[PathLike | None], sources: Iterable[PathLike]) -> None:
    """Checks the places for models and pages before the work begins. `sources` are the logs being read."""
    read = {Path(source).resolve() for source in sources}
    for path in filter(None, paths):
        if _file(not_a_log(path)) in read:
            raise UserError(
                f"{path} is a recording that is being read, and is never overwritten. Choose another."
            )


def _file(path: PathLike) -> Path:
    """Renaming onto a link or a device, such as /dev/null, would put a plain file in its place."""
    if Path(path).exists() and not Path(path).is_file():
        raise UserError(f"{path} is a folder or a device. Give the name of a file to write.")
    return Path(path).resolve()


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary path to write to, which takes the place of `path` only if the block succeeds."""
    target = _file(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{uuid4().hex}{target.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
