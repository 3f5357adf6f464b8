"""What acts on one joint beside the links: its rotor, its friction and an offset."""

from dataclasses import dataclass
from types import ModuleType

from rigloop.models.data import Values

# Speeds at which a law bends, as shares of the joint's RMS speed. Two neighbours give any between them.
BENDS = {"smooth": (0.015, 0.04, 0.1, 0.3, 1.0), "stribeck": (0.03, 0.06, 0.12, 0.25, 0.5, 1.0)}
PRESLIDING = (0.06, 0.15, 0.35, 0.8)  # the same, for the speed at which it ends at the RMS acceleration
USUAL = ("armature", "viscous", "dry", "offset")
STICKING = ("dry", "stribeck", "load", "presliding")  # these can hold a joint at rest
TEXTS = {
    "armature": "ddq",
    "viscous": "dq",
    "dry": "sign(dq)",
    "offset": "1",
    "drag": "dq*Abs(dq)",
    "load": "Abs(load)*sign(dq)",
    "smooth": "tanh(dq/{:.3g})",
    "stribeck": "exp(-(dq/{:.3g})**2)*sign(dq)",
    "presliding": "(1 - 2*exp(-dq**2/(2*{:.3g}*Max(ddq*sign(dq), 0))))*sign(dq)",
}


@dataclass(frozen=True)
class Law:
    joint: int
    kind: str
    bend: float = 0.0  # a speed, or for presliding a distance

    @property
    def text(self) -> str:
        return TEXTS[self.kind].format(self.bend)

    @property
    def is_positive(self) -> bool:
        """Friction takes energy out, and a rotor has inertia."""
        return self.kind != "offset"

    def shape(self, maths: ModuleType, dq: Values, ddq: Values, direction: Values, load: Values) -> Values:
        """`maths` is NumPy or `ops`. `direction` is the speed's sign, and `load` the links' force."""

        def travel() -> Values:
            """Since the last reversal, at a constant acceleration. A joint that slows down has come far."""
            distance: Values = dq * dq / maths.maximum(2 * ddq * direction, 1e-12)
            return distance

        shapes = {
            "armature": lambda: ddq,
            "viscous": lambda: dq,
            "dry": lambda: direction,
            "offset": lambda: dq**0,
            "drag": lambda: dq * abs(dq),
            "load": lambda: abs(load) * direction,
            "smooth": lambda: maths.tanh(dq * (1 / self.bend)),
            "stribeck": lambda: maths.exp(dq * dq * -(self.bend**-2)) * direction,
            # Dahl's friction, which takes some travel to turn round
            "presliding": lambda: direction * (1 - 2 * maths.exp(travel() * (-1 / self.bend))),
        }
        shape: Values = shapes[self.kind]()  # type: ignore[no-untyped-call]
        return shape


def laws_of(joint: int, rms_speed: float, rms_acceleration: float) -> list[Law]:
    """A joint that never moves shows none: its friction holds any force."""
    if not rms_speed:
        return []
    bent = [Law(joint, kind, float(f"{each * rms_speed:.3g}")) for kind in BENDS for each in BENDS[kind]]
    travels = ((each * rms_speed) ** 2 / (2 * rms_acceleration) for each in PRESLIDING)
    bent += [Law(joint, "presliding", float(f"{each:.3g}")) for each in travels]
    return [*(Law(joint, kind) for kind, text in TEXTS.items() if "{" not in text), *bent]
