"""Reads `rig.toml`, and says what is wrong with it in the file's own terms."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from rigloop.files import PathLike
from rigloop.rig.rig import Rig
from rigloop_codegen.errors import UserError, suggest

RigSource = Rig | PathLike | Mapping[str, object]
Schema = TypeVar("Schema", bound=BaseModel)
EXAMPLES = Path(__file__).parent / "examples"
MAX_FILE_BYTES = 2**20
TOML_ADVICE = (  # by a sign in the parser's message or the line; the first that fits
    ("Cannot declare|Cannot overwrite", "It is there already: change it there, or add these lines there"),
    ("\n```", "That is Markdown's code fence: delete it"),
    (
        "[\xa0\u2000-\u200f\u202f\u3000\ufeff]",
        "The line has an invisible character from a web page: retype it",
    ),
    ("Unescaped|Invalid hex", "Write a path with / between its folders"),
    ("", 'Write text as "uno", numbers as 0.5 with no unit or sum, and true and false in small letters'),
)


def example_names() -> list[str]:
    return sorted(path.parent.name for path in EXAMPLES.glob("*/rig.toml"))


def example_folder(name: str) -> Path:
    if name not in example_names():
        raise UserError(f"There is no example {name!r}. {suggest(name, example_names())}")
    return EXAMPLES / name


def load_rig(source: RigSource) -> Rig:
    """From a `rig.toml`, the folder that holds one, or the same tables as a dict."""
    if isinstance(source, Rig):
        return source
    tables = tables_of(source)
    if "bus" in tables and "board" not in tables:
        raise UserError("A bus of servos has no board or firmware. It takes `check` and `run`.")
    if isinstance(source, Mapping):
        return validate(Rig, tables, "The rig")
    return validate(Rig, tables | {"folder": _file(source).parent}, str(_file(source)))


def tables_of(source: RigSource) -> dict[str, Any]:
    """Unchecked. A `Rig` has none left."""
    if isinstance(source, Rig):
        return {}
    return dict(source) if isinstance(source, Mapping) else _parse(_file(source))


def _file(source: PathLike) -> Path:
    path = Path(source, "rig.toml") if Path(source).is_dir() else Path(source)
    if not path.is_file():
        raise UserError(f"{path}: there is no such file. `rigloop init DIR --example NAME` makes one.")
    return path


def _parse(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path} is larger than a rig file may be ({MAX_FILE_BYTES:,} bytes).")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from error
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        found = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(found[1]) - 1] if found else ""
        advice = next(advice for sign, advice in TOML_ADVICE if re.search(sign, f"{error}\n{line}"))
        raise UserError(f"{path} is not valid TOML: {error}: {line.strip()[:100]!r}. {advice}.") from error


def validate(schema: type[Schema], tables: dict[str, Any], origin: str) -> Schema:
    """Also for the tables that other tasks own. A mistake raises `UserError`."""
    try:
        return schema.model_validate(tables)
    except ValidationError as error:
        # Each side of a union reports a bad value; the side of the value's own type is the apt one.
        problems = error.errors()
        same_key = [problem for problem in problems if problem["loc"][:4] == problems[0]["loc"][:4]]
        message = _explain(max(same_key, key=lambda problem: not problem["type"].endswith("_type")))
        raise UserError(f"{origin}: {message}{'' if message[-1] in '.?' else '.'}") from error


def _explain(problem: ErrorDetails) -> str:
    steps = list(problem["loc"])
    if steps[:1] in (["sensors"], ["actuators"]):
        steps = steps[:2] + steps[3:4]  # without the kind, which pydantic adds
    place = ".".join(str(step) for step in steps if isinstance(step, str) and "[" not in step)
    match problem["type"]:
        case "missing" if isinstance(problem["loc"][-1], str):
            return f"{place} is missing. Add it"
        case "union_tag_not_found":
            return f'{place} has no kind. Add a line such as kind = "encoder"'
        case "union_tag_invalid":
            kind, kinds = problem["ctx"]["tag"], re.findall(r"\w+", problem["ctx"]["expected_tags"])
            return f"{place}: there is no kind {kind!r}. {suggest(kind, kinds)}"
        case "string_pattern_mismatch":
            return f"{place} is empty, or has a character that it cannot have: {problem['input']!r}"
        case "model_attributes_type" | "model_type" | "dict_type":
            return f"{place} must be a table: a line [{place}] in single brackets, and its keys below"
        case "value_error":
            return f"{place}: " * bool(place) + str(problem["ctx"]["error"])
    return f"{place}: {problem['msg']} (it is {str(problem['input'])[:60]!r})"
