"""From logs to a known plant's parameters: `fit --plant`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from rigloop.files import MODEL, REPORT, PathLike, claim
from rigloop.logs import Log, sources_of
from rigloop.logs.formulas import Names, split_names
from rigloop.models.data import Data
from rigloop.models.grey_box import GreyBox
from rigloop.models.training import Piece
from rigloop.models.wrapping import unwrapped
from rigloop.plants import Plant, PlantSource, load_designable, servo
from rigloop.system import Channel, System
from rigloop.system.delay import tap
from rigloop.units import conversion
from rigloop_codegen import ops
from rigloop_codegen.errors import CheckError, UserError, suggest
from rigloop_codegen.graph import Graph, rewrite
from rigloop_codegen.operations import Array
from rigloop_codegen.passes.simplify import simplify

FEWEST_ROWS = 50
POOR = 3.0  # times the one-step error of a linear black box


def fit_plant(
    logs: Sequence[Log],
    source: PlantSource,
    inputs: Sequence[str],
    outputs: Sequence[str],
    parameters: Mapping[str, float] | None,
    fixed: Names,
    output: PathLike | None,
    report: PathLike | None,
) -> System:
    """Channels are matched to the plant's by name, or else in order. An input may stand for a parameter."""
    claim((output, MODEL), (report, REPORT), inputs=[source, *sources_of(logs)])
    known = load_designable(source).equations
    if known is None:
        raise UserError(f"{source} is a black box. --plant takes equations: a built-in name, or a file.")
    for name in set(split_names(fixed)) - known.parameters.keys():
        raise UserError(f"{known.name} has no parameter {name!r} to fix. {suggest(name, known.parameters)}")
    known = replace(known.with_parameters(parameters or {}), exact=(*known.exact, *split_names(fixed)))
    inputs = inputs or [*known.input_names, *(name for name in known.exact if name in logs[0].names)]
    outputs = outputs or [name for name in known.output_names if name in logs[0].names]
    plant = _in_the_logs_names(known, inputs, outputs)
    measured = [plant.outputs[plant.output_names.index(name)] for name in outputs]
    converted = [log.in_units(_convertible(log, plant.inputs) + measured, plant.name) for log in logs]
    data = Data.of(converted, plant.input_names, outputs)
    turns = [each.turn for each in measured]
    pieces = [Piece(u, unwrapped(y, turns)) for u, y in data.pieces if len(y) >= FEWEST_ROWS]
    if not pieces:
        raise UserError(f"{logs[0].source} has no {FEWEST_ROWS} rows in a row. Record for longer.")
    for name in np.compress(data.output_scale.deviation == 0, outputs):
        raise UserError(f"The output {name} is constant, so there is nothing to learn. Leave it out.")
    with threadpool_limits(1):
        found = GreyBox(plant, outputs, pieces, logs[0].dt_s)
    if found.fitted.plant.covariance is None or not found.fitted.plant.covariance.any():
        raise CheckError(f"The log says nothing of the parameters of {plant.name}. Record a livelier motion.")

    info = _assessment(found, outputs)
    if plant.name == "servo":
        info["mujoco"] = _servo_in_mujoco(found.fitted.plant, pieces, logs[0].dt_s)
    info |= {"summary": _summary(info), "provenance": {"logs": sources_of(logs), "rows": data.rows}}
    system = replace(
        _sampled(found.fitted.plant, data, pieces[0].outputs[0], logs[0].dt_s),
        calibration=data.calibration,
        sources=tuple(converted[0].sources([*plant.input_names, *outputs])),
        info=info,
    )
    if output:
        system.save(output)
    if report:
        from rigloop.tasks.compare import compare

        compare({plant.name: system}, logs, warmup=data.warmup_rows, report=report)
    return system


def _in_the_logs_names(plant: Plant, inputs: Sequence[str], outputs: Sequence[str]) -> Plant:
    logged = [name for name in inputs if name in plant.parameters]
    commands = [name for name in inputs if name not in logged]
    if len(commands) != len(plant.inputs) or len({*inputs, *outputs}) < len(inputs) + len(outputs):
        raise UserError(
            f"--inputs needs a channel of its own for each of {plant.input_names}, not {commands}."
        )
    if not outputs:
        raise UserError(
            f"The log has none of {', '.join(plant.output_names)}. Name its channels with --outputs."
        )
    names = _paired(commands, plant.input_names)
    names |= _paired(outputs, list(dict.fromkeys([*plant.principal_outputs, *plant.output_names])))

    def renamed(channels: Sequence[Channel]) -> tuple[Channel, ...]:
        return tuple(
            replace(each, name=names.get(each.name, each.name), rate_of=names.get(each.rate_of, each.rate_of))
            for each in channels
        )

    graph = plant.graph
    if logged:
        leaves = {graph.by_name[name]: ops.input(f"logged {name}") for name in logged}
        results = dict(zip(graph.outputs, rewrite(list(graph.outputs.values()), leaves), strict=True))
        if "command" in results:
            results["command"] = ops.concat([results["command"], *leaves.values()])
        graph = Graph([*graph.inputs, *leaves.values()], results)
    return replace(
        plant,
        graph=graph,
        states=renamed(plant.states),
        inputs=(*renamed(plant.inputs), *map(Channel, logged)),
        outputs=renamed(plant.outputs),
    )


def _paired(channels: Sequence[str], own: Sequence[str]) -> dict[str, str]:
    """The log's name for each of the plant's that differs."""
    others = [name for name in channels if name not in own]
    left = [name for name in own if name not in channels]
    if len(others) > len(left):
        raise UserError(f"The plant has only {', '.join(own)}, and the log's {', '.join(channels)} are more.")
    return dict(zip(left, others, strict=False))


def _convertible(log: Log, inputs: Sequence[Channel]) -> list[Channel]:
    """Any other command is whatever the plant's gain makes of it."""
    return [each for each in inputs if conversion(log.unit(each.name), each.unit)]


def _sampled(plant: Plant, data: Data, first: Array, dt_s: float) -> System:
    names = [each.name for each in data.outputs]
    dynamics = plant.dynamics(dt_s).measuring(names)
    state = ops.state("state", dynamics.posed(dict(zip(names, first.tolist(), strict=True))))
    commands = ops.input("input", dynamics.input_size)
    delay = plant.delay_s / dt_s
    acting = tap(ops.delay(commands, math.ceil(delay) + 1, "inputs"), commands.size, delay)
    results = {"outputs": dynamics.measure(state, commands)}
    graph = Graph([commands] * bool(plant.inputs), results, {state: dynamics.step(state, acting)})
    return System(
        simplify(graph), data.inputs, data.outputs, dt_s, "plant", estimated=("state",), equations=plant
    )


def _assessment(found: GreyBox, outputs: Sequence[str]) -> dict[str, Any]:
    plant = found.fitted.plant
    errors = {name: share * abs(plant.parameters[name]) for name, share in found.deviations.items()}
    warnings = [
        f"The log cannot tell {name} from the other parameters, so it keeps its value, and they rest on that."
        for name in found.held
    ]
    if found.undetermined:
        warnings.append(
            f"The log does not determine {', '.join(found.undetermined)}: each trades against others, or "
            "hardly shows. Name those that you know with --fixed."
        )
    warnings += [
        f"A linear black box predicts {name} {ratio:.3g} times better, so the plant lacks something, or the "
        "fit began too far off. The standard errors do not cover that."
        for name, ratio in zip(
            outputs, found.one_step_spread / (found.linear_spread + found.noise), strict=True
        )
        if ratio > POOR
    ]
    return {
        "plant": plant.name,
        "values": plant.parameters,
        "standard_errors": errors,
        "undetermined": found.undetermined,
        "held": found.held,
        "delay_s": plant.delay_s,
        "under_feedback": found.under_feedback,
        "scores": {
            "mode": "free run" if found.is_free_run else "one step ahead",
            "rows": "those that were fitted",
            "outputs": {
                name: {"rmse": rmse} for name, rmse in zip(outputs, found.fitted.spread.tolist(), strict=True)
            },
        },
        "warnings": warnings,
    }


def _servo_in_mujoco(plant: Plant, pieces: Sequence[Piece], dt_s: float) -> dict[str, dict[str, str]]:
    """With the log's mean friction, and the median of any parameter that it holds."""
    u, y = map(np.vstack, zip(*pieces, strict=True))
    speeds = np.concatenate([np.gradient(piece.outputs[:, 0]) for piece in pieces]) / dt_s
    outputs = plant.dynamics(plant.max_step_s)(np.column_stack([y[:, 0], speeds]), u)[1]
    values = plant.parameters | dict(zip(plant.input_names, np.median(u, axis=0).tolist(), strict=True))
    return servo.mujoco_values(values, float(outputs[:, -1].mean()))


def _summary(info: Mapping[str, Any]) -> str:
    lines = []
    for name, value in info["values"].items():
        error = info["standard_errors"].get(name)
        note = (
            "(kept)"
            if error is None
            else "(undetermined)"
            if name in info["undetermined"]
            else f"+- {error:.2g}"
        )
        lines.append(f"{name} = {value:.5g} {note}")
    lines.append(f"Inputs act after {1e3 * info['delay_s']:.3g} ms.")
    for tag, attributes in info.get("mujoco", {}).items():
        text = " ".join(f'{key}="{value}"' for key, value in attributes.items())
        lines.append(f"For MuJoCo: <{tag} {text}/>")
    return "\n".join(lines)
