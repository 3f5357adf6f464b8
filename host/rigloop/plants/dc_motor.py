"""A brushed motor with its load, seen from the output shaft. The current settles within a sample."""

from rigloop.system import Channel
from rigloop.system.mechanics import Drive, DryFriction, Mechanism, angle, beyond_dead_band
from rigloop.system.plant import Plant
from rigloop_codegen.ops import parameter


def plant() -> Plant:
    body = Mechanism([angle("angle")], [Channel("voltage", "V")])
    (speed,), (voltage,) = body.dq, body.u
    resistance = body.size("resistance_ohm", 4)
    constant = parameter("motor_constant_v_s", 0.1)
    gain = parameter("gain", 1)
    dead_band = parameter("dead_band", 0.3)
    current = (gain * beyond_dead_band(voltage, dead_band) - constant * speed) / resistance
    return body.plant(
        "dc-motor",
        0.5 * parameter("inertia_kg_m2", 4e-4) * speed**2,
        [Drive([gain * constant / resistance], dead_band)],
        [(constant**2 / resistance + parameter("viscous_friction", 2e-4)) * speed + parameter("load_n_m", 0)],
        [DryFriction([1], parameter("dry_friction", 0.005))],
        lambda ddq: {Channel("speed", "rad/s", rate_of="angle"): speed, Channel("current", "A"): current},
    )
