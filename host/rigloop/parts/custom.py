"""A sensor and an actuator that the user's `hooks.cpp` serves. Simulated, they are ideal."""

from typing import ClassVar, Literal

from rigloop.parts._actuator import Directed
from rigloop.parts._harness import Harness, Kind, Wire
from rigloop.parts._part import Neighbours
from rigloop.parts._sensor import Scalar, with_speed
from rigloop.parts._wiring import Wiring, affine
from rigloop.schema import Name
from rigloop_codegen.backends.c.text import identifier, literal
from rigloop_codegen.channels import Channel
from rigloop_codegen.node import Node


class CustomSensor(Scalar):
    kind: Literal["custom"]
    speed: bool | Name | None = None

    has_hook: ClassVar[bool] = True

    @property
    def can_zero_others(self) -> bool:
        return True

    def own_channels(self, name: str, rig: Neighbours) -> list[Channel]:
        return with_speed(super().own_channels(name, rig)[0], self.speed)

    def wire_reading(self, code: Wiring, name: str, i: int) -> None:
        hook = code.hooks.sensors[name] = identifier("read", name, code.hooks.sensors.values())
        code.default_hooks.append(f"float {hook}(void) {{ return NAN; }}")
        self.scaled(code, i, f"rl_custom_read({code.probes[name]}, {hook})")
        if self.speed:
            code.declarations.append(f"static float last_{i} = NAN;")
            speed = affine(f"(rl_values[{i}] - last_{i})", code.rig.rate_hz)
            code.read += [
                f"rl_values[{i + 1}] = isnan(last_{i}) ? 0 : {speed};",
                f"last_{i} = rl_values[{i}];",
            ]

    def emulate(self, harness: Harness, name: str) -> None:
        if harness.truth(name) is not None:  # otherwise its hook runs
            harness.to_board[Wire(Kind.TO_PROBE, harness.probes[name])] = self.emulated_counts(harness, name)


class CustomActuator(Directed):
    kind: Literal["custom"]

    has_hook: ClassVar[bool] = True

    def wire(self, code: Wiring, name: str) -> None:
        write = code.hooks.actuators[name] = identifier("write", name, code.hooks.actuators.values())
        stop = write.replace("write", "stop", 1)
        slot = code.probes[name]
        command = self.command(code.index[name], self.sign)
        low, high = sorted(self.sign * end for end in self.range)
        code.default_hooks += [f"void {write}(float value) {{}}", f"void {stop}(void) {{ {write}(0); }}"]
        # A run that nothing drives writes 0, whatever the range.
        ends = f"{literal(min(low, 0))}, {literal(max(high, 0))}"
        code.write.append(f"rl_custom_write({slot}, {write}, {command}, {ends});")
        code.safe.append(f"rl_custom_stop({slot}, {stop});")

    def emulate(self, harness: Harness, name: str) -> Node:
        return harness.read(Wire(Kind.FROM_PROBE, harness.probes[name]))
