"""What may be chosen about a model. Whatever is left open gets its family's default."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from rigloop_codegen.errors import UserError

LIMITS = {"history": 4096, "feedback": 512, "noise_order": 64, "order": 64, "degree": 5, "delay": 4096}
MAX_UNITS, MAX_LAYERS = 2048, 16


@dataclass(frozen=True)
class Settings:
    history: int | None = None  # past rows of the inputs, besides the current one
    delay: int | None = None  # rows before an input has any effect
    feedback: int | None = None  # past rows of the outputs
    noise_order: int | None = None  # makes ARX an ARMAX
    order: int | None = None  # states
    integrate: bool | None = None  # the outputs are sums of what the states give, as a position is
    layers: Sequence[int] | None = None  # widths of the hidden layers
    cells: Sequence[int] | None = None  # widths of the recurrent layers
    activation: str | None = None
    degree: int | None = None  # makes NARX a polynomial
    penalty: float | None = None  # on large weights
    iterations: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("layers", "cells"):
            if isinstance(width := getattr(self, name), int):
                object.__setattr__(self, name, (width,))
        for name, most in LIMITS.items():
            least = int(name in ("order", "degree"))
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise UserError(f"--{name.replace('_', '-')} takes {least} to {most}, not {value}.")
        for name, widths in (("layers", self.layers or ()), ("cells", self.cells or ())):
            if len(widths) > MAX_LAYERS or not all(0 < width <= MAX_UNITS for width in widths):
                raise UserError(
                    f"--{name} takes up to {MAX_LAYERS} widths of 1 to {MAX_UNITS}, not {widths}."
                )
        if not (self.penalty or 0) >= 0 or (self.iterations is not None and self.iterations < 1):
            raise UserError("--penalty cannot be negative, and --iterations is at least 1.")

    def given(self) -> dict[str, object]:
        values = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "seed"}
        return {name: value for name, value in values.items() if value is not None}

    def __str__(self) -> str:
        def text(name: str, value: object) -> str:
            shown = "-".join(map(str, value)) if isinstance(value, list | tuple) else value
            return name if value is True else f"{name} {shown}"

        return ", ".join(
            text(name, value) for name, value in self.given().items() if value and name != "iterations"
        )
