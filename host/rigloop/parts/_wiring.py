"""The parts of `wiring.c`, as the sensors and actuators add to them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rigloop.parts._part import Claim, Neighbours, Part, Role
from rigloop_codegen.backends.c.text import literal


@dataclass
class Hooks:
    """The C function of each custom part. An actuator's `write` has a `stop` of the same name."""

    sensors: dict[str, str] = field(default_factory=dict)
    actuators: dict[str, str] = field(default_factory=dict)


class Wiring:
    """Each list of lines goes into one function. C names end in their channel's index, never in its name."""

    def __init__(
        self,
        rig: Neighbours,
        index: Mapping[str, int],
        pin_numbers: Mapping[Claim, int | str],
        probes: Mapping[str, int],
        stages: Mapping[str, tuple[str, list[int]]],
    ) -> None:
        self.rig = rig
        self.index = index  # of each channel in rl_values
        self.probes = probes  # the slot of each part that has a hook
        self.stages = stages  # for a sensor with a graph of its own: the graph's name and inputs
        self._pin_numbers = pin_numbers
        self.hooks = Hooks()
        self.uses_i2c = any(part.i2c_address for part in rig.parts.values())
        self.named_pins = [pin for pin in pin_numbers.values() if isinstance(pin, str)]
        self.rests: dict[int, float] = {}  # the band in which each value must stay for arming
        self.headers: list[str] = []
        self.declarations = [f"extern const uint8_t rl_pin_named_{name};" for name in self.named_pins]
        self.default_hooks: list[str] = []
        self.start: list[str] = []
        self.read: list[str] = []
        self.after_read: list[str] = []
        self.zero: list[str] = []
        self.ready: list[str] = []  # conditions for arming
        self.forget: list[str] = []
        self.write: list[str] = []
        self.safe: list[str] = []
        self.beat: list[str] = []

    def pins(self, part: Part) -> list[str]:
        numbers = (self._pin_numbers[claim] for claim in part.claims())
        return [f"rl_pin_named_{pin}" if isinstance(pin, str) else str(pin) for pin in numbers]

    def check_pins(self) -> None:
        """Has the firmware ask its core what the pins can do, on a board of which Rigloop has no data."""
        tests = {Role.PWM: "rl_pin_has_pwm", Role.INTERRUPT: "rl_pin_claim_interrupt"}
        self.declarations.append("static int8_t miswired = -1;")
        for name, part in self.rig.parts.items():
            for pin, (_, role) in zip(self.pins(part), part.claims(), strict=True):
                if role in tests:
                    self.start.append(f"if (!{tests[role]}({pin})) miswired = {self.index[name]};")
        self.read.insert(0, "if (miswired >= 0) rl_end(RL_REASON_BAD_PIN, (uint8_t)miswired);")

    def include(self, driver: str) -> None:
        self.headers.append(f"drivers/{driver}.h")

    def declare(self, driver: str, number: object) -> str:
        """An instance of a driver."""
        self.include(driver)
        self.declarations.append(f"static rl_{driver} {driver}_{number};")
        return f"{driver}_{number}"

    def on_edges(self, driver: str, i: int, part: Part) -> str:
        """An instance of a driver that counts its first pin's edges."""
        instance = self.declare(driver, i)
        self.declarations.append(f"static void on_edge_{i}(void) {{ rl_{driver}_on_edge(&{instance}); }}")
        self.start.append(f"rl_{driver}_start(&{instance}, {', '.join(self.pins(part))}, on_edge_{i});")
        return instance


def affine(value: str, gain: float, offset: float = 0.0) -> str:
    scaled = value if gain == 1 else f"{value} * {literal(gain)}"
    return f"{scaled} + {literal(offset)}" if offset else scaled
