"""An arm's description, in either format."""

from pathlib import Path
from xml.etree import ElementTree

from rigloop.arms.mjcf import bare_mjcf, edited_mjcf, read_mjcf
from rigloop.arms.tree import Arm
from rigloop.arms.urdf import parse_xml, read_urdf, urdf_of
from rigloop.files import Kind, PathLike, writing
from rigloop_codegen.errors import UserError

MARK = b"<!-- Identified by Rigloop. -->"
DESCRIPTION = Kind("identified arm", lambda path: MARK in path.read_bytes())


def read_arm(source: PathLike) -> Arm:
    """From a URDF file, or an MJCF file with the `mujoco` extra."""
    path = Path(source)
    if not path.is_file():
        raise UserError(f"{path}: there is no such URDF or MJCF file. Check the path.")
    root = parse_xml(path)
    if root.tag not in ("robot", "mujoco"):
        raise UserError(f"{path} starts with <{root.tag}>, and not with URDF's <robot> or MJCF's <mujoco>.")
    return read_urdf(path, root) if root.tag == "robot" else read_mjcf(path)


def check_format(arm: Arm, path: PathLike) -> None:
    allowed = (".urdf", ".xml") if parse_xml(arm.path).tag == "robot" else (".xml",)
    if Path(path).suffix not in allowed:
        raise UserError(f"{arm.path} can be written back as {' or '.join(allowed)}, and not as {path}.")


def write_arm(arm: Arm, path: PathLike) -> None:
    """As URDF, or as MJCF if the name ends in .xml."""
    check_format(arm, path)
    if Path(path).suffix == ".urdf":
        root = urdf_of(arm)
    else:
        root = bare_mjcf(arm) if parse_xml(arm.path).tag == "robot" else edited_mjcf(arm)
    with writing(path, DESCRIPTION) as temporary:
        temporary.write_bytes(b"\n".join([MARK, ElementTree.tostring(root, "utf-8"), b""]))
