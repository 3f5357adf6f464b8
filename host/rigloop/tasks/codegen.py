"""Turns a model into C or ONNX."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rigloop.boards.board import Board, find_board
from rigloop.files import PathLike, not_a_log, replacing
from rigloop.logs import Source, read_logs
from rigloop.system import System, load
from rigloop_codegen.backends.c import avr_can_read, generate_c, table_sizes
from rigloop_codegen.errors import CheckError, UserError, suggest
from rigloop_codegen.evaluate import FIXED_TOLERANCE
from rigloop_codegen.operations import Array

PRECISIONS, TARGETS = ("float", "fixed"), ("c", "onnx")


class BudgetError(CheckError):
    """Too large or too slow. The message has the figures, and no remedy yet."""


@dataclass(frozen=True)
class Generated:
    system: System  # what the generated code computes
    files: list[Path]

    def as_dict(self) -> dict[str, Any]:
        system = self.system
        names = {"inputs": system.input_names, "outputs": system.output_names}
        return {**names, "dt": system.dt_s, "files": self.files, **system.info.get("fixed_point", {})}

    def __str__(self) -> str:
        lines = [f"Wrote {', '.join(map(str, self.files))}"]
        lines += [
            f"inputs:  {', '.join(self.system.input_names)}",
            f"outputs: {', '.join(self.system.output_names)}",
        ]
        if fixed := self.system.info.get("fixed_point"):
            lines.append(
                f"Fixed point: {fixed['integer_share']:.0%} of the weights are integers, and the largest "
                f"error on the calibration rows is {fixed['max_error']:.3%} of the output range."
            )
        return "\n".join(lines)


def codegen(
    model: System | PathLike,
    output: PathLike,
    *,
    to: str | None = None,
    board: str = "native",
    precision: str = "float",
    calibration: Source = None,
    name: str = "model",
    stream: bool = False,
    tolerance: float = FIXED_TOLERANCE,
    tunable: Iterable[str] = (),
) -> Generated:
    """Writes a C library into the folder `output`, or an ONNX file. `tunable` names parameters to keep."""
    path = not_a_log(output)
    to = to or ("onnx" if path.suffix.lower() == ".onnx" else "c")
    if to not in TARGETS:
        raise UserError(f"There is no target {to!r}. {suggest(to, TARGETS)}")
    if to == "onnx" and precision == "fixed":
        raise UserError("ONNX is written in float. Leave out --precision fixed, or use --to c.")
    if not isinstance(model, System) and path.resolve() == Path(model).resolve():
        raise UserError(f"{output} is the model itself. Give -o another path.")
    system = _with_tunables(prepare(model, stream=stream), list(tunable))
    system = prepare(system, precision=precision, calibration=calibration, tolerance=tolerance)
    if to == "onnx":
        from rigloop_codegen.backends.onnx import to_onnx

        contents = {
            path: to_onnx(system.graph, system.inputs, system.outputs, system.dt_s).SerializeToString()
        }
    else:
        try:
            check_tables_fit(system, find_board(board))
        except BudgetError as error:
            remedy = "Use --precision fixed, a smaller model or a larger board."
            raise CheckError(f"{error} {remedy}", error.details) from error
        texts = generate_c(system.graph, system.inputs, system.outputs, name=name, dt_s=system.dt_s)
        contents = {path / file: text.encode() for file, text in texts.items()}
    for file, content in contents.items():
        with replacing(file) as temporary:
            temporary.write_bytes(content)
    return Generated(system, list(contents))


def prepare(
    model: System | PathLike,
    *,
    precision: str = "float",
    calibration: Source = None,
    stream: bool = False,
    tolerance: float = FIXED_TOLERANCE,
) -> System:
    """The system that generated code computes: its `simulate` reproduces the C, also in fixed point."""
    if precision not in PRECISIONS:
        raise UserError(f"There is no precision {precision!r}. {suggest(precision, PRECISIONS)}")
    if not isinstance(model, System) and Path(model).suffix.lower() == ".onnx":
        from rigloop.tasks.exchange import from_onnx

        system = from_onnx(model, stream=stream)
    else:
        system = load(model)
    if reason := system.info.get("not_exportable"):
        raise UserError(reason)
    if precision == "float" or "fixed_point" in system.info:
        return system
    from rigloop_codegen.passes.quantize import quantize

    rows = system.arrays.get("calibration") if calibration is None else input_rows(system, calibration)
    if rows is None:
        raise UserError(
            "Fixed point needs the inputs' ranges. Give a log of typical ones with --calibration."
        )
    fixed = quantize(system.graph, rows, tolerance)
    figures = {"max_error": fixed.error, "integer_share": fixed.integer_share}
    arrays, info = {**system.arrays, "calibration": rows}, {**system.info, "fixed_point": figures}
    return replace(system, graph=fixed.graph, feedback={}, estimated=(), arrays=arrays, info=info)


def input_rows(system: System, source: Source) -> Array:
    """A log's rows of a system's inputs: by name, or for an imported network one column each, in order."""
    blocks = []
    for log in read_logs(source):
        by_position = (system.kind == "onnx" or isinstance(source, np.ndarray)) and not all(
            name in log for name in system.input_names
        )
        if by_position and len(log.names) != len(system.inputs):
            raise UserError(
                f"{log.source} has {len(log.names)} columns of values, and the model takes "
                f"{len(system.inputs)} inputs. Give one column for each, in order."
            )
        blocks.append(log.columns(log.names if by_position else system.input_names))
    return np.concatenate(blocks)


def _with_tunables(system: System, names: list[str]) -> System:
    known = [node.name for node in system.graph.parameters]
    if unknown := [name for name in names if name not in known]:
        raise UserError(f"The model has no parameter {unknown[0]!r}. {suggest(unknown[0], known)}")
    return replace(system, graph=system.graph.with_tunables(names)) if names else system


def check_tables_fit(system: System, board: Board) -> None:
    sizes = table_sizes(system.graph)
    unreadable = board.family == "avr" and not avr_can_read(sizes)
    if unreadable or sum(sizes) > (board.flash_bytes or math.inf):
        reach = " An AVR reads tables of under 32 kB each, and 60 kB in all." * unreadable
        raise BudgetError(
            f"The model's constants take {sum(sizes):,} bytes, and the {board.name} has "
            f"{board.flash_bytes:,} bytes of flash.{reach}",
            {"flash_bytes": sum(sizes)},
        )
