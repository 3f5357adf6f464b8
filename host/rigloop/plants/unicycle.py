"""A 20 cm unicycle: a wheel that rolls without slip, a frame on its axle, and a turntable on the frame.

Rolling is non-holonomic, so the equations are Kane's. Roll is positive with the top to the left, pitch
with it forwards, and yaw anticlockwise. `wheel` is absolute, and `turn` is relative to the frame. `xc` and
`yc` are the origin as the robot sees it. The parameters are those of E. Wieser's robot (Cambridge, 2017).
"""

import math
from typing import Any

import sympy
from sympy import Matrix, cos, sin

from rigloop.system import Channel
from rigloop.system.plant import Plant
from rigloop_codegen import ops
from rigloop_codegen.frontends.sympy import from_sympy
from rigloop_codegen.graph import Graph
from rigloop_codegen.passes.simplify import simplify

PARAMETERS = {
    "wheel_mass_kg": 0.109,
    "frame_mass_kg": 0.660,
    "turntable_mass_kg": 0.211,
    "wheel_radius_m": 0.0353,
    "frame_height_m": 0.080,  # of its centre of mass above the axle
    "turntable_height_m": 0.007,  # above that
    "wheel_spin_kg_m2": 3.0536e-7,
    "wheel_tilt_kg_m2": 1.2739e-4,
    "frame_yaw_kg_m2": 2.618e-4,
    "frame_roll_kg_m2": 2.8406e-4,
    "frame_pitch_kg_m2": 5.1116e-4,
    "turntable_spin_kg_m2": 1.611e-4,
    "turntable_tilt_kg_m2": 8.102e-5,
    "gravity_m_s2": 9.82,
    # Motors, seen at their joints. Zero gives ideal torques.
    "turn_back_emf": 0.0,  # N m s/rad
    "wheel_back_emf": 0.0,
    "turn_rotor_kg_m2": 0.0,
    "wheel_rotor_kg_m2": 0.0,
}
SIZES = ("wheel_mass_kg", "frame_mass_kg", "turntable_mass_kg", "wheel_radius_m")
ANGLES = ("roll", "yaw", "wheel", "pitch", "turn")
STATES = (
    *(Channel(f"d{angle}", "rad/s", rate_of=angle) for angle in ANGLES),
    Channel("x", "m"),
    Channel("y", "m"),
    *(Channel(angle, "rad", turn=math.tau) for angle in ANGLES),
)
INPUTS = (Channel("tau_turn", "N m"), Channel("tau_wheel", "N m"))


def _kane(s: dict[str, Any], accelerations: Any) -> tuple[Any, Any, dict[Channel, Any]]:
    """The mass matrix, the forces, and what the sensors see. Vectors are on (forward, axle, their cross)."""
    roll, pitch, speeds = s["roll"], s["pitch"], Matrix([s[f"d{angle}"] for angle in ANGLES])
    forward, axle, normal = (sympy.eye(3)[:, i] for i in range(3))
    up = -sin(roll) * axle + cos(roll) * normal
    body = Matrix.hstack(
        cos(pitch) * forward - sin(pitch) * normal, axle, sin(pitch) * forward + cos(pitch) * normal
    )
    turning = s["dyaw"] * up - s["droll"] * forward

    def rate(vector: Any) -> Any:
        """The derivative in the world frame, at constant speeds."""
        return vector.diff(roll) * s["droll"] + vector.diff(pitch) * s["dpitch"] + turning.cross(vector)

    def inertia(*names: str) -> Any:
        return sympy.diag(*(s[f"{name}_kg_m2"] for name in names))

    wheel_spin, frame_spin = turning + s["dwheel"] * axle, turning + s["dpitch"] * axle
    hub = wheel_spin.cross(s["wheel_radius_m"] * normal)
    frame_velocity = hub + frame_spin.cross(s["frame_height_m"] * body[:, 2])
    table_velocity = frame_velocity + frame_spin.cross(s["turntable_height_m"] * body[:, 2])
    table_inertia = inertia("turntable_tilt", "turntable_tilt", "turntable_spin")
    bodies = {
        "wheel": (hub, wheel_spin, inertia("wheel_tilt", "wheel_spin", "wheel_tilt")),
        "frame": (
            frame_velocity,
            frame_spin,
            body * inertia("frame_roll", "frame_pitch", "frame_yaw") * body.T,
        ),
        "turntable": (table_velocity, frame_spin + s["dturn"] * body[:, 2], body * table_inertia * body.T),
    }
    mass, forces = sympy.zeros(5, 5), sympy.zeros(5, 1)
    for name, (velocity, spin, tensor) in bodies.items():
        moves, turns, kilograms = velocity.jacobian(speeds), spin.jacobian(speeds), s[f"{name}_mass_kg"]
        mass += kilograms * (moves.T * moves) + turns.T * tensor * turns
        forces -= kilograms * (moves.T * (rate(velocity) + s["gravity_m_s2"] * up)) + turns.T * rate(
            tensor * spin
        )
    for name, joint in (("turn", Matrix([0, 0, 0, 0, 1])), ("wheel", Matrix([0, 0, 1, -1, 0]))):
        mass += s[f"{name}_rotor_kg_m2"] * joint * joint.T
        forces += joint * (s[f"tau_{name}"] - s[f"{name}_back_emf"] * joint.dot(speeds))

    felt = rate(frame_velocity) + frame_velocity.jacobian(speeds) * accelerations + s["gravity_m_s2"] * up
    sensed = {
        Channel("xc", "m"): -s["x"] * cos(s["yaw"]) - s["y"] * sin(s["yaw"]),
        Channel("yc", "m"): s["x"] * sin(s["yaw"]) - s["y"] * cos(s["yaw"]),
        Channel("axle", "rad"): s["wheel"] - pitch,
    }
    for name, unit, vector in (("gyro", "rad/s", frame_spin), ("accel", "m/s^2", felt), ("up", "", up)):
        sensed |= {Channel(f"{name}_{axis}", unit): v for axis, v in zip("xyz", body.T * vector, strict=True)}
    return mass, forces, sensed


def plant() -> Plant:
    leaves = {channel.name: ops.input(channel.name) for channel in (*STATES, *INPUTS)}
    nodes = leaves | {name: ops.parameter(name, value) for name, value in PARAMETERS.items()}
    symbols, unknowns = {name: sympy.Symbol(name) for name in nodes}, Matrix(sympy.symbols("a:5"))
    mass, forces, sensed = _kane(symbols, unknowns)
    known = {symbols[name]: node for name, node in nodes.items()}
    entries = from_sympy([*mass, *forces], known)
    accelerations = ops.solve_positive_definite([entries[i : i + 5] for i in range(0, 25, 5)], entries[25:])
    speed, speeds = nodes["wheel_radius_m"] * nodes["dwheel"], [nodes[f"d{angle}"] for angle in ANGLES]
    travel = [speed * ops.cos(nodes["yaw"]), speed * ops.sin(nodes["yaw"])]
    readings = from_sympy(sensed.values(), known | dict(zip(unknowns, accelerations, strict=True)))
    results = {
        "derivative": ops.concat([*accelerations, *travel, *speeds]),
        "outputs": ops.concat([*(nodes[channel.name] for channel in STATES), *readings]),
    }
    return Plant(
        "unicycle",
        simplify(Graph([*leaves.values()], results)),
        STATES,
        INPUTS,
        (*STATES, *sensed),
        0.0125,
        bounds=dict.fromkeys(SIZES, (0.0, math.inf)),
        exact=("gravity_m_s2",),
    )
