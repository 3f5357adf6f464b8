"""From how a rig answered pulses, and how its plant would, to what is wired wrongly."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from rigloop.parts import Part, Scalar
from rigloop.rig.rig import Rig
from rigloop_codegen.operations import Array

MOVED_QUANTA = 2.5
SHOULD_SHOW_QUANTA = 8
SWAP_EVIDENCE = 1.0  # by which a swap must explain the sizes better, in squared natural logarithms


@dataclass(frozen=True)
class Finding:
    kind: str  # reversed, swapped, dead or unplugged
    names: tuple[str, ...]
    message: str
    fix: str = ""  # lines of rig.toml


def table_of(rig: Rig, name: str) -> str:
    is_bare = name.isascii() and name.replace("_", "").replace("-", "").isalnum()
    return f"[{'actuators' if name in rig.actuators else 'sensors'}.{name if is_bare else json.dumps(name)}]"


def dead_band(sizes: Array, answers: Array) -> float:
    """Where the line through the answers to the last pulses, in quanta, meets zero."""
    moved = np.abs(answers) > MOVED_QUANTA
    if moved.sum() < 2 or not moved[-2:].all():
        return float(sizes[moved.argmax()] if moved.any() else sizes[-1])
    slope, offset = np.polyfit(sizes[moved][-3:], np.abs(answers[moved][-3:]), 1)
    return float(np.clip(-offset / slope, 0, sizes[moved][0])) if slope > 0 else 0.0


def diagnose(rig: Rig, channels: Sequence[str], seen: Array, expected: Array | None) -> list[Finding]:
    """`seen` and `expected` are the answers [actuators, channels] in quanta."""
    actuators, moved = rig.actuator_names, np.abs(seen) > MOVED_QUANTA
    findings = [
        Finding(
            "dead",
            (name,),
            f"{name} moved no sensor. Check its supply and wires and the sensors' plugs, "
            "or raise --amplitude.",
        )
        for name, row in zip(actuators, moved, strict=True)
        if not row.any()
    ]
    if expected is not None:
        swap = _swap(rig, channels, seen, expected)
        if swap:  # signs mean little until the plugs are right
            return [*findings, swap]
    for i, name in enumerate(channels):
        should_move = (
            moved.any() if expected is None else _scaled(seen, expected)[:, i].max() > SHOULD_SHOW_QUANTA
        )
        if should_move and not moved[:, i].any() and isinstance(rig.sensors.get(name), Scalar):
            cause = "It is unplugged or dead" + ", unless no actuator can move it" * (expected is None)
            findings.append(
                Finding("dead", (name,), f"{name} did not move. {cause}: check its wires and supply.")
            )
    if expected is not None:
        agreement = np.sign(seen * expected) * moved * (_scaled(seen, expected) > MOVED_QUANTA)
        findings += _reversals(rig, channels, agreement)
    return findings


def _scaled(seen: Array, expected: Array) -> Array:
    """The sizes that the plant expects, brought to the strength that each actuator showed."""
    strongest = np.abs(seen).argmax(axis=1)[:, None]
    shown, planned = (np.abs(np.take_along_axis(each, strongest, 1)) for each in (seen, expected))
    return np.asarray(np.abs(expected) * shown / np.maximum(planned, 1))


def _misfit(seen: Array, expected: Array) -> float:
    """How far the sizes are from the plant's, whatever each actuator's gain. Dead channels have no say."""
    live = (np.abs(seen) > MOVED_QUANTA).any(axis=0)
    ratios = (np.log1p(np.abs(seen)) - np.log1p(np.abs(expected)))[:, live]
    return float(np.square(ratios - ratios.mean(axis=1, keepdims=True)).sum()) if live.any() else 0.0


def _swap(rig: Rig, channels: Sequence[str], seen: Array, expected: Array) -> Finding | None:
    parts = rig.parts
    trials = []
    for axis, names in enumerate((rig.actuator_names, channels)):
        for (i, a), (j, b) in combinations(enumerate(names), 2):
            if a in parts and type(parts[a]) is type(parts.get(b)) and parts[a].claims():
                order = np.arange(len(names))
                order[[i, j]] = j, i
                trials.append((_misfit(seen, np.take(expected, order, axis)), a, b))
    if not trials or min(trials)[0] > _misfit(seen, expected) - SWAP_EVIDENCE:
        return None
    _, a, b = min(trials)
    fix = "\n".join(f"{table_of(rig, x)}\npins = {_pins(parts[y])}" for x, y in ((a, b), (b, a)))
    return Finding("swapped", (a, b), f"{a} and {b} are swapped: each is on the other's pins.", fix)


def _pins(part: Part) -> str:
    pins = part.model_dump()["pins"]
    return json.dumps(pins[0] if len(pins) == 1 and isinstance(pins[0], tuple) else pins)


def _reversals(rig: Rig, channels: Sequence[str], agreement: Array) -> Iterator[Finding]:
    """The fewest reversed parts that explain every sign."""
    explanations = []
    ways = [(1,) if actuator.is_one_way else (1, -1) for actuator in rig.actuators.values()]
    for signs in product(*ways):
        turned = np.array(signs)[:, None] * agreement
        sensors = [name for name, column in zip(channels, turned.T, strict=True) if column.sum() < 0]
        actuators = [name for name, sign in zip(rig.actuators, signs, strict=True) if sign < 0]
        explanations.append(
            (-np.abs(turned.sum(axis=0)).sum(), len(sensors) + len(actuators), sensors, actuators)
        )
    best, *others = sorted(explanations, key=lambda each: (each[0], each[1], len(each[2])))
    rival = next((other[3] + other[2] for other in others if other[:2] == best[:2]), [])
    doubt = f" Or else {' and '.join(rival)} is: move the rig by hand to see which." * bool(rival)
    for name in best[3] + best[2]:
        part = rig.actuators.get(name) or rig.sensors.get(name)
        if part is None or not part.reversed_keys():
            yield Finding("reversed", (name,), f"{name} is reversed. Check its IMU's `axes`.{doubt}")
            continue
        keys = (f"{key} = {json.dumps(value)}" for key, value in part.reversed_keys().items())
        fix = "\n".join([table_of(rig, name), *keys])
        what = "motor" if name in rig.actuators else part.kind
        yield Finding("reversed", (name,), f"The {what} {name} is reversed.{doubt}", fix)
