"""The firmware of a rig: its settings, its generated wiring, and the sources that it needs."""

import math
from dataclasses import astuple, replace
from pathlib import Path
from zlib import crc32

import rigloop_firmware
from rigloop.boards.avr_pins import AVR_CLOCK_HZ
from rigloop.boards.program import Program
from rigloop.boards.project import Project, core_sources, fill_in, model_sources
from rigloop.parts import Role, Wiring
from rigloop.parts.stepper import STEP_CLOCK_HZ
from rigloop.rig import Rig
from rigloop.rig.fingerprints import controller_hash, tunable_bytes
from rigloop.system.limits import LimitRule
from rigloop_codegen.backends.c import generate_c
from rigloop_codegen.backends.c.text import literal
from rigloop_codegen.errors import UserError
from rigloop_proto import messages

HOOKS_FILE = "hooks.cpp"
SAMPLE_OVERHEAD_BYTES = 12  # its tags, lengths and tick
FRAME_OVERHEAD_BYTES = 5
LINK_SHARE = 0.85  # of the line that samples may fill; replies need the rest
MAX_TRIAL_ROWS = 60_000
LONGEST_WATCHDOG_MS = 2000  # every chip's can wait this long, and the loop feeds it between ticks too
MAX_BAUD_ERROR = 0.025
# An AVR's cycles for a tick with its sample sent, as counted on the emulator, without any controller.
AVR_TICK_CYCLES, AVR_CHANNEL_CYCLES = 6500, 1300


def rig_project(program: Program, *, standalone: bool = False) -> Project:
    rig, board, wiring = program.rig, program.board, program.wiring()
    if standalone and not program.controller:
        raise UserError("A rig that stands alone needs a controller. Give one with --controller.")
    _check_rates(program)
    sources = _wiring_sources(program, wiring)
    description = _describe(program, _rig_hash(program))
    settings = _settings(program, wiring) | {
        "RIG_HASH": f"{description.rig_hash:#x}UL",
        "STANDALONE": int(standalone),
    }
    if board.is_virtual:
        port = ["ports/virtual/virtual_pins.c", "emulator/bench.c"]
    else:
        optional = ["i2c"] * wiring.uses_i2c + ["storage"] * bool(program.tunable_count)
        port = [f"ports/arduino/{name}.cpp" for name in ("pins", "chip_*", *optional)]
    sources |= core_sources(board, description, settings) | rigloop_firmware.sources("rig/*", *port)
    # In a folder, or servo.h would stand in for Arduino's Servo.h where file names have no case.
    sources |= {f"drivers/{name}": source for name, source in rigloop_firmware.sources("drivers/*").items()}
    for stage in program.stages:
        system = stage.system
        sources |= model_sources(generate_c(system.graph, system.inputs, system.outputs, name=stage.name))
    if wiring.named_pins:
        sources["named_pins.cpp"] = fill_in("named_pins.cpp", names=wiring.named_pins)
    flags = rig.build_flags or ()
    if board.is_virtual:  # the other flags are for another compiler
        macros = tuple(flag for flag in flags if flag.startswith("-D"))
        return Project(board, sources, description, build_flags=macros)
    return Project(board, sources, description, (), rig.lib_deps, flags, rig.upload_protocol)


def without_libraries(project: Project) -> Project:
    """For an emulator, which lacks the hardware that they drive. The hooks are then as on sim:native."""
    if not project.lib_deps:
        return project
    sources = dict(project.sources)
    if HOOKS_FILE in sources:
        sources[HOOKS_FILE] = f"#undef ARDUINO\n#line 1\n{sources[HOOKS_FILE]}"
    return replace(project, sources=sources, lib_deps=())


def write_hooks(program: Program) -> Path | None:
    """Starts the user's hook file, if the rig has custom parts and the file does not exist."""
    path = program.rig.folder / HOOKS_FILE
    if not program.probes or path.exists():
        return None
    path.write_text(fill_in(HOOKS_FILE, hooks=program.wiring().hooks), encoding="utf-8")
    return path


def trial_rows(program: Program) -> int:
    rig = program.rig
    every = program.controller.every if program.controller else 1
    if (rows := math.ceil(round(rig.untethered_s * rig.rate_hz) / every)) > MAX_TRIAL_ROWS:
        raise UserError(f"untethered_s asks for {rows:,} rows; the limit is {MAX_TRIAL_ROWS:,}. Lower it.")
    return rows


def _hooks_source(rig: Rig) -> dict[str, str]:
    path = rig.folder / HOOKS_FILE
    return {HOOKS_FILE: path.read_text(encoding="utf-8-sig", errors="replace")} if path.is_file() else {}


def _wiring_sources(program: Program, wiring: Wiring) -> dict[str, str]:
    tables = {
        "limits": _limits(program),
        "rests": [f"{index}, {literal(band)}" for index, band in wiring.rests.items()],
        "ranges": [f"{literal(each.low)}, {literal(each.high)}" for each in program.actuators],
    }
    return {
        "wiring.c": fill_in("wiring.c", program=program, code=wiring, **tables),
        "hooks.h": fill_in("hooks.h", hooks=wiring.hooks),
        **_hooks_source(program.rig),
    }


def _limits(program: Program) -> list[str]:
    rig = program.rig
    rules = {each.name: LimitRule.of(each, rig.dt_s) for each in program.sensors if each.has_limit}
    for name, sensor in rig.sensors.items():
        if sensor.is_switch and name != rig.arming.release:
            rules[name] = LimitRule(low=0.0, high=0.0, pace=1.0, gain=0.0)
    return [
        ", ".join([str(program.index[name]), *map(literal, astuple(rule))]) for name, rule in rules.items()
    ]


def _rig_hash(program: Program) -> int:
    """Of all that decides what the firmware does, but for the controller."""
    rig = program.rig
    beside = {"board", "goal", "simulation", "folder", "upload_protocol", *(rig.model_extra or {})}
    tables = rig.model_dump_json(exclude=beside)
    graphs = [
        stage.system.graph for stage in program.stages if stage not in (program.controller, program.guard)
    ]
    models = [(controller_hash(graph, (), (), None), tunable_bytes(graph)) for graph in graphs]
    return crc32(repr((tables, models, _hooks_source(rig))).encode())


def _describe(program: Program, rig_hash: int) -> messages.Description:
    description = messages.Description(
        board=program.board.name,
        rate_hz=program.rig.rate_hz,
        sensors=[messages.Channel(name=c.name, unit=c.unit) for c in program.sensors],
        actuators=[messages.Channel(name=c.name, unit=c.unit) for c in program.actuators],
        rig_hash=rig_hash,
        trial_rows=trial_rows(program),
    )
    if program.controller:
        system = program.controller.system
        description.structure_hash = controller_hash(system.graph, system.inputs, system.outputs, system.dt_s)
        description.tunables_hash = crc32(tunable_bytes(system.graph))
    return description


def _settings(program: Program, wiring: Wiring) -> dict[str, object]:
    rig, avr = program.rig, program.board.pins
    edges = [number for (_, role), number in program.pins.items() if role is Role.INTERRUPT]
    sets_rate = any(part.pwm_rate_hz for part in rig.parts.values())
    bootloader = program.board.avr
    rest_s = rig.arming.rest_s if wiring.rests else 0
    return {
        "BAUD": f"{rig.baud}UL",
        "PERIOD_US": f"{program.period_us}UL",
        "SENSORS": len(program.sensors),
        "ACTUATORS": len(program.actuators),
        "VALUES": len(program.channels),
        "SAMPLE_BYTES": 4 * len(program.logged) + SAMPLE_OVERHEAD_BYTES,
        "LIMITS": len(_limits(program)),
        "RESTS": len(wiring.rests),
        "REST_TICKS": f"{round(rest_s * rig.rate_hz)}UL",
        "RELEASE_CHANNEL": program.index[rig.arming.release] if rig.arming.release else "(-1)",
        "HOST_TIMEOUT_US": f"{round(1e6 * rig.host_timeout_s)}UL",
        "ALLOWED_MISSES": f"{rig.safety.missed_ticks}U",
        "WATCHDOG_MS": min(max(60, math.ceil(2000 * rig.dt_s)), LONGEST_WATCHDOG_MS),
        "HAS_CONTROLLER": int(program.controller is not None),
        "TUNABLES": program.tunable_count,
        "TRIAL_ROWS": f"{trial_rows(program)}U",
        "PINS": len(program.pins),
        "PIN_CHANGE_HANDLERS": sum(pin not in avr.interrupts for pin in edges) if avr else len(edges),
        "BEAT_HZ": STEP_CLOCK_HZ if wiring.beat else 0,
        "PWM_PINS": sum(role is Role.PWM for _, role in program.pins),
        "SETS_PWM_RATE": int(sets_rate),
        "RESTARTS_BY_JUMP": int(bootloader is not None and not bootloader.stops_watchdog),
    }


def _check_rates(program: Program) -> None:
    rig, board = program.rig, program.board
    frame_bytes = 4 * len(program.logged) + SAMPLE_OVERHEAD_BYTES + FRAME_OVERHEAD_BYTES
    if not board.is_virtual and rig.rate_hz > (most_hz := LINK_SHARE * rig.baud / 10 / frame_bytes):
        raise UserError(
            f"At {rig.baud} baud, {len(program.logged)} channels can be sent {most_hz:.0f} times a second, "
            f"not {rig.rate_hz:g}. Lower rate_hz, or raise baud."
        )
    if not board.avr:
        return
    baud_error = abs(AVR_CLOCK_HZ / 8 / round(AVR_CLOCK_HZ / 8 / rig.baud) / rig.baud - 1)
    if board.family == "avr" and baud_error > MAX_BAUD_ERROR:  # a Leonardo's USB has no baud rate
        raise UserError(
            f"The {board.name} cannot make {rig.baud} baud. Use 115200, 250000, 500000 or 1000000."
        )
    cycles = AVR_TICK_CYCLES + AVR_CHANNEL_CYCLES * len(program.logged)
    cycles += sum(part.avr_cycles for part in rig.parts.values())
    if rig.rate_hz > (most_hz := AVR_CLOCK_HZ / cycles):
        raise UserError(
            f"The {board.name} can read and send these channels about {most_hz:.0f} times a second, not "
            f"{rig.rate_hz:g}. Lower rate_hz, or use a faster board."
        )
