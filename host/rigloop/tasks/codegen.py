"""Turns a model into C or ONNX."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from rigloop.boards.board import Board, find_board
from rigloop.control.segments import without_segments
from rigloop.files import C_LIBRARY, ONNX, PathLike, claim, writing
from rigloop.logs import Sources, read_logs
from rigloop.system import System, load
from rigloop.system.records import FixedPoint
from rigloop.tasks.meanings import tunable_meanings
from rigloop_codegen.backends.c import avr_can_read, generate_c, table_sizes
from rigloop_codegen.errors import CheckError, UserError, suggest
from rigloop_codegen.evaluate import FIXED_TOLERANCE
from rigloop_codegen.operations import Array
from rigloop_codegen.rounding import float32_error, probe_rows

PRECISIONS = ("float", "fixed")
TARGETS = ("c", "onnx")
FILE_SUFFIXES = (".rlm", ".onnx", ".c", ".h", ".cpp", ".hpp", ".ino", ".zip")
MOST_ROUNDING = 0.01  # of an output's range; `verify` holds the C to a closer bound
CHECKED_VALUES = 50_000_000  # rows times constants, which keeps the check of a large network short


class BudgetError(CheckError):
    """Too large or too slow. The message has the figures, and no remedy yet."""


@dataclass(frozen=True)
class Generated:
    system: System  # what the generated code computes
    files: list[Path]

    def as_dict(self) -> dict[str, object]:
        system = self.system
        names = {"inputs": system.input_names, "outputs": system.output_names}
        figures = asdict(system.fixed_point) if system.fixed_point else {}
        return {**names, "dt": system.dt_s, "files": self.files, **figures}

    def __str__(self) -> str:
        lines = [f"Wrote {', '.join(map(str, self.files))}"]
        lines += [
            f"inputs:  {', '.join(self.system.input_names)}",
            f"outputs: {', '.join(self.system.output_names)}",
        ]
        if fixed := self.system.fixed_point:
            lines.append(
                f"Fixed point: {fixed.integer_share:.0%} of the weights are integers, and the largest "
                f"error on the calibration rows is {fixed.max_error:.3%} of the output range."
            )
        return "\n".join(lines)


def codegen(
    model: System | PathLike,
    output: PathLike,
    *,
    to: str | None = None,
    board: str = "native",
    precision: str = "float",
    calibration: Sources | None = None,
    name: str = "model",
    stream: bool = False,
    tolerance: float = FIXED_TOLERANCE,
    tunable: Iterable[str] = (),
) -> Generated:
    """Writes a C library into the folder `output`, or an ONNX file. `tunable` names parameters to keep."""
    path = Path(output)
    to = to or ("onnx" if path.suffix.lower() == ".onnx" else "c")
    if to not in TARGETS:
        raise UserError(f"There is no target {to!r}. {suggest(to, TARGETS)}")
    if to == "onnx" and precision == "fixed":
        raise UserError("ONNX is written in float. Leave out --precision fixed, or use --to c.")
    if to == "c" and path.suffix.lower() in FILE_SUFFIXES and not path.is_dir():
        raise UserError(
            f"{path} is a file's name, and a C library is a folder. Give -o a folder such as {path.stem}, or "
            "a name that ends in .onnx."
        )
    if to == "c" and path.exists() and not path.is_dir():
        raise UserError(f"{path} is a file, and is never overwritten. Give -o a folder for the C library.")
    system = _with_tunables(without_segments(prepare(model, stream=stream)), list(tunable))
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
        meanings = tunable_meanings(system)
        texts = generate_c(
            system.graph, system.inputs, system.outputs, name=name, dt_s=system.dt_s, meanings=meanings
        )
        contents = {path / file: text.encode() for file, text in texts.items()}
    kind = ONNX if to == "onnx" else C_LIBRARY
    claim(*((file, kind) for file in contents), inputs=[model, calibration])
    _check_rounding(system)
    for file, content in contents.items():
        with writing(file, kind) as temporary:
            temporary.write_bytes(content)
    return Generated(system, list(contents))


def prepare(
    model: System | PathLike,
    *,
    precision: str = "float",
    calibration: Sources | None = None,
    stream: bool = False,
    tolerance: float = FIXED_TOLERANCE,
) -> System:
    """The system that generated code computes: its `simulate` reproduces the C, also in fixed point."""
    if precision not in PRECISIONS:
        raise UserError(f"There is no precision {precision!r}. {suggest(precision, PRECISIONS)}")
    system = load_any(model, stream=stream)
    if system.not_exportable:
        raise UserError(system.not_exportable)
    if precision == "float" or system.fixed_point:
        return system
    from rigloop_codegen.passes.quantize import quantize

    system = without_segments(system)  # the calibration holds no path, so its ranges are not known
    rows = system.calibration if calibration is None else input_rows(system, calibration)
    if rows is None:
        raise UserError(
            "Fixed point needs the inputs' ranges. Give a log of typical ones with --calibration."
        )
    is_one_run = system.design is not None and len(rows) * (system.dt_s or 0) < 1.5 * system.design.seconds
    fixed = quantize(system.graph, rows, tolerance, is_one_run=is_one_run)
    figures = FixedPoint(fixed.error, fixed.integer_share)
    info = {**system.info, "fixed_point": asdict(figures)}
    return replace(
        system, graph=fixed.graph, feedback={}, estimated=(), calibration=rows, fixed_point=figures, info=info
    )


def load_any(model: System | PathLike, *, stream: bool = False) -> System:
    """A model file or an ONNX file."""
    if not isinstance(model, System) and Path(model).suffix.lower() == ".onnx":
        from rigloop.tasks.exchange import from_onnx

        return from_onnx(model, stream=stream)
    return load(model)


def prepare_controller(
    controller: System | PathLike, *, precision: str = "float", calibration: Sources | None = None
) -> System:
    """As `prepare`. A bare network says neither what it reads nor how often."""
    system = load_any(controller)
    if system.kind == "onnx" and system.dt_s is None:
        raise UserError(
            "A bare network has no rate, observations or action range. Make a controller of it with "
            "`rigloop policy`."
        )
    return prepare(system, precision=precision, calibration=calibration)


def _check_rounding(system: System) -> None:
    """Generated code computes in float32, and the host in float64."""
    if system.fixed_point:  # quantising has measured its error
        return
    rows = probe_rows(len(system.inputs)) if system.calibration is None else system.calibration
    affordable = max(CHECKED_VALUES // (sum(table_sizes(system.graph)) // 4 + len(system.graph.nodes)), 8)
    if not (error := float32_error(system.graph, rows[:affordable])) <= MOST_ROUNDING:
        raise CheckError(
            f"In single precision the model differs from the host by {error:.3g} of its output range, so no "
            f"code was written. {rounding_advice(system, rows)}",
            {"max_error": error},
        )


def rounding_advice(system: System, rows: Array) -> str:
    spacings = np.spacing(np.abs(rows).max(axis=0).astype(np.float32))
    for name, spacing, span in zip(system.input_names, spacings, np.ptp(rows, axis=0), strict=True):
        if span > 0 and (spacing > 1e-5 * span or spacing >= 1):
            return (
                f"A float holds {name} only to the nearest {spacing:.2g}. Subtract its offset, or log its "
                "change, and fit again."
            )
    return "The model amplifies rounding. Use a lower order or rate, or --penalty."


def input_rows(system: System, source: Sources) -> Array:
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
        log = log if by_position else log.in_units([*system.sources, *system.inputs], "the model")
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
