"""Starts a rig folder from an example."""

from pathlib import Path

from rigloop.files import PathLike
from rigloop.rig import example_folder, load_rig
from rigloop_codegen.errors import UserError


def init(folder: PathLike, example: str = "cartpole", board: str | None = None) -> list[Path]:
    """Gives the files that it wrote. It overwrites none. With `board`, the pins are ones that work there."""
    sources = [path for path in sorted(example_folder(example).iterdir()) if path.is_file()]
    contents = {Path(folder, path.name): _content(path, board) for path in sources}
    for target in contents:
        if target.exists():
            raise UserError(f"{target} exists. Choose another folder, or remove that file.")
    Path(folder).mkdir(parents=True, exist_ok=True)
    for target, content in contents.items():
        target.write_bytes(content)
    return list(contents)


def _content(source: Path, board: str | None) -> bytes:
    if not board or source.suffix != ".toml":
        return source.read_bytes()
    from rigloop.boards.board import find_board
    from rigloop.boards.rewire import rewired

    target = find_board(board)
    try:
        return rewired(source.read_text(encoding="utf-8"), load_rig(source), target).encode()
    except UserError:
        if source.name == "rig.toml":
            raise
        return source.read_bytes()  # a variant that needs more pins stays on the board that it names
