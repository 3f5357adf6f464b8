"""Builds a model for a board, runs it there, and compares it with the host."""

import math
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from rigloop.boards.board import Board, find_board
from rigloop.boards.build import SMALLER, Image, build
from rigloop.boards.model_firmware import empty_project, model_project
from rigloop.boards.platformio import run_platformio, write_project
from rigloop.boards.project import Project
from rigloop.boards.upload import for_socket
from rigloop.files import PathLike
from rigloop.link.agent import Agent, FirmwareError
from rigloop.link.evaluation import Evaluation, evaluate
from rigloop.link.port import Port
from rigloop.logs import LogKeywords, Sources, read_logs, spell_out
from rigloop.sim.port import EmulatedPort, emulator_for
from rigloop.system import System
from rigloop.tasks.codegen import BudgetError, check_tables_fit, input_rows, prepare, rounding_advice
from rigloop.tasks.flash import reopen
from rigloop.tasks.progress import progress_bar
from rigloop_codegen.backends.c import generate_c
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.evaluate import FIXED_TOLERANCE, relative_error
from rigloop_codegen.operations import Array
from rigloop_codegen.rounding import float32_error
from rigloop_proto import DEFAULT_BAUD

FLOAT_TOLERANCE = 1e-4
MAX_ROWS = 5000
TYPICAL_ROWS = 1000
RANDOM_ROWS = 200
ROWS_FOR_ADVICE = 20
STEP_US = 20_000
LEAST_STACK_BYTES = 100
SATURATED = 1


@dataclass(frozen=True)
class Measurement:
    """`flash_bytes` and `ram_bytes` are what the model adds to a firmware: its code, state and stack."""

    board: str
    rows: int
    cycles: int | None = None  # the most that a step took, from its first instruction through its return
    instructions: int | None = None
    step_s: float | None = None  # on a Cortex-M, at one cycle for each instruction
    flash_bytes: int | None = None
    ram_bytes: int | None = None
    firmware_flash_bytes: int | None = None
    firmware_ram_bytes: int | None = None
    saturated_rows: int = 0
    max_error: float | None = None  # share of an output's range
    port: str | None = None

    def as_dict(self) -> dict[str, object]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def __str__(self) -> str:
        lines = [
            f"{self.rows:,} rows on the {self.board} " + (f"at {self.port}" if self.port else "(emulated)")
        ]
        if self.max_error is not None:
            lines.append(f"largest error  {self.max_error:.2g} of the output range")
        if self.step_s is not None:
            count = f"{self.cycles:,} cycles, " if self.cycles else ""
            if self.instructions and not self.port:
                megahertz = self.instructions / self.step_s / 1e6
                count += f"{self.instructions:,} instructions, at {megahertz:.0f} MHz at least "
            lines.append(f"longest step   {count}{1e3 * self.step_s:.3g} ms")
        if self.flash_bytes is not None:
            lines.append(
                f"flash          {self.flash_bytes:,} bytes ({self.firmware_flash_bytes:,} with the link)"
            )
        if self.ram_bytes is not None:
            lines.append(
                f"RAM and stack  {self.ram_bytes:,} bytes ({self.firmware_ram_bytes:,} with the link)"
            )
        if self.saturated_rows:
            lines.append(f"{self.saturated_rows:,} rows left the calibrated range, and were clamped")
        return "\n".join(lines)


@spell_out
def verify(
    model: System | PathLike,
    board: str = "native",
    *,
    log: Sources | None = None,
    port: str | None = None,
    platform: str | None = None,
    rate_hz: float | None = None,
    precision: str = "float",
    calibration: Sources | None = None,
    name: str = "model",
    stream: bool = False,
    tolerance: float | None = None,
    max_rows: int = MAX_ROWS,
    seed: int = 0,
    **log_options: Unpack[LogKeywords],
) -> Measurement:
    """Raises `CheckError` if the model does not fit, is too slow for `rate_hz`, or differs from the host's.

    The inputs are the log's, or the typical ones that the model holds, or else random. With a serial `port`
    the firmware is uploaded, and the real chip is measured. Rows past `max_rows` are run on the host, in the
    board's arithmetic.
    """
    if port and port.startswith("sim:"):
        board, port = port.removeprefix("sim:"), None
    if max_rows < 1 or not (rate_hz is None or 0 < rate_hz < math.inf):
        raise UserError("--rate and --max-rows must be positive numbers.")
    target = find_board(board, platform)
    exact = prepare(model, stream=stream)
    logs = None if log is None else log if isinstance(log, np.ndarray) else read_logs(log, **log_options)
    if calibration is None and exact.calibration is None:
        calibration = logs
    system = prepare(
        exact, precision=precision, calibration=calibration, tolerance=tolerance or FIXED_TOLERANCE
    )
    all_rows = _rows(system, calibration if logs is None else logs, seed)
    rows = all_rows[: min(max_rows, TYPICAL_ROWS) if logs is None else max_rows]
    try:
        outputs, result = _measure_within_budget(system, target, rows, name, port, rate_hz)
    except BudgetError as error:
        typical = replace(exact, calibration=rows) if exact.calibration is None else exact
        advice = "" if system.fixed_point else _fixed_point_advice(typical, target, rows, rate_hz)
        raise CheckError(f"{error} {advice or SMALLER}", error.details) from error

    expected = exact.simulate(all_rows)
    errors = [relative_error(outputs, expected[: len(rows)])]
    if len(all_rows) > len(rows) and system.fixed_point:
        errors = [relative_error(np.vstack([outputs, system.simulate(all_rows)[len(rows) :]]), expected)]
    elif len(all_rows) > len(rows):
        errors.append(float32_error(system.graph, all_rows))
    result = replace(result, max_error=float(np.max(errors)))
    allowed = tolerance or (FIXED_TOLERANCE if system.fixed_point else FLOAT_TOLERANCE)
    if not np.max(errors) <= allowed:
        cause = (
            "Calibrate on a log like this one." if system.fixed_point else rounding_advice(system, all_rows)
        )
        raise CheckError(
            f"The {target.name} differs from the host by {result.max_error:.3g} of the output range, and "
            f"{allowed:g} is allowed. {cause} --tolerance sets the bound.",
            result.as_dict(),
        )
    return result


def _rows(system: System, source: Sources | None, seed: int) -> Array:
    if source is not None:
        return input_rows(system, source)
    if system.calibration is not None:
        return system.calibration
    return np.random.default_rng(seed).standard_normal((RANDOM_ROWS, len(system.inputs)))


def _measure_within_budget(
    system: System, board: Board, rows: Array, name: str, port: str | None, rate_hz: float | None
) -> tuple[Array, Measurement]:
    check_tables_fit(system, board)
    files = generate_c(system.graph, system.inputs, system.outputs, name=name, dt_s=system.dt_s)
    outputs, result = measure_c(files, board, rows, len(system.outputs), name=name, port=port)
    if rate_hz and result.step_s and result.step_s * rate_hz > 1:
        raise BudgetError(
            f"A step takes {1e3 * result.step_s:.3g} ms on the {board.name}, and {rate_hz:g} Hz leaves "
            f"{1e3 / rate_hz:.3g} ms. It can keep up {math.floor(1 / result.step_s):,} Hz.",
            result.as_dict(),
        )
    return outputs, result


def _fixed_point_advice(system: System, board: Board, rows: Array, rate_hz: float | None) -> str:
    with suppress(CheckError, UserError):
        fixed = prepare(system, precision="fixed")
        result = _measure_within_budget(fixed, board, rows[:ROWS_FOR_ADVICE], "model", None, rate_hz)[1]
        return (
            f"With --precision fixed it would meet the budget: {1e3 * (result.step_s or 0):.3g} ms a step, "
            f"{result.flash_bytes:,} bytes of flash and {result.ram_bytes:,} of RAM."
        )
    return ""


def measure_c(
    files: Mapping[str, str],
    board: Board | str,
    rows: ArrayLike,
    outputs: int,
    *,
    name: str = "model",
    flags: Sequence[str] = (),
    port: str | None = None,
) -> tuple[Array, Measurement]:
    """Builds any C with the interface of generated code, and gives its outputs on the rows, and its costs.

    `files` holds the text of `NAME.h` and its sources, and `flags` go to the compiler.
    """
    board, rows = find_board(board) if isinstance(board, str) else board, np.asarray(rows)
    if board.stand_in and not port:
        board = replace(find_board(board.stand_in), name=board.name)
    if not (port or board.is_emulated):
        raise UserError(f"The {board.name} has no emulator. Connect one, and give its --port.")
    if port and board.is_virtual:
        raise UserError(f"The {board.name} exists only as an emulator. Give the --board that is on {port}.")
    project = for_socket(model_project(files, board, rows.shape[1], outputs, name, flags), port)
    image, result = build(project), Measurement(board.name, len(rows))
    _check_fit(image, LEAST_STACK_BYTES)
    if board.is_emulated:
        evaluation, result = _on_emulator(
            image, project, rows[:ROWS_FOR_ADVICE] if port else rows, outputs, name
        )
    if port:
        with TemporaryDirectory(prefix="rigloop-") as folder:
            write_project(project, Path(folder))
            run_platformio(project, Path(folder), port)
        evaluation = _evaluate(reopen(port, DEFAULT_BAUD), project, rows, outputs)
        result = replace(result, rows=len(rows), port=port, step_s=float(evaluation.elapsed_us.max()) / 1e6)
    return evaluation.outputs, replace(
        result, saturated_rows=int(np.count_nonzero(evaluation.flags & SATURATED))
    )


def _check_fit(image: Image, stack_bytes: int) -> None:
    try:
        image.check_fit(stack_bytes, "")
    except CheckError as error:
        raise BudgetError(str(error).strip(), error.details) from error


def _evaluate(port: Port, project: Project, rows: Array, outputs: int) -> Evaluation:
    with closing(port), progress_bar(f"Running on {port.name}") as progress:
        agent = Agent(port)
        if agent.connect() != project.description:
            raise FirmwareError(f"The firmware on {port.name} is not the one that was built. Check --board.")
        return evaluate(agent, rows, outputs, progress)


def _on_emulator(
    image: Image, project: Project, rows: Array, outputs: int, name: str
) -> tuple[Evaluation, Measurement]:
    board, port = image.board, EmulatedPort(emulator_for(image, f"{name}_step"), STEP_US)
    bench = port.bench
    bench.until_frame = 1
    try:
        evaluation = _evaluate(port, project, rows, outputs)
    except CheckError:
        _check_fit(image, max(bench.stack_bytes, bench.step_stack_bytes))  # the usual cause of a crash
        raise
    result = Measurement(board.name, len(rows))
    if board.family == "native":
        return evaluation, result
    _check_fit(image, max(bench.stack_bytes, bench.step_stack_bytes))
    empty, buffer_bytes = build(empty_project(board)), 4 * (max(rows.shape[1], 1) + outputs - 2)
    is_avr = board.family == "avr"
    return evaluation, replace(
        result,
        cycles=bench.step_cycles if is_avr else None,
        instructions=None if is_avr else bench.step_cycles,
        step_s=bench.step_cycles / board.clock_hz,
        flash_bytes=max(image.flash_bytes - empty.flash_bytes, 0),
        ram_bytes=max(image.static_ram_bytes - empty.static_ram_bytes - buffer_bytes, 0)
        + bench.step_stack_bytes,
        firmware_flash_bytes=image.flash_bytes,
        firmware_ram_bytes=image.static_ram_bytes + bench.stack_bytes,
    )
