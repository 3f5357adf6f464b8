"""A virtual sensor: a fitted model with one output, run on the device."""

from typing import Literal

from rigloop.parts._sensor import Limited


class ModelSensor(Limited):
    kind: Literal["model"]
    model: str
    precision: Literal["float", "fixed"] = "float"

    @property
    def model_file(self) -> tuple[str, str]:
        return self.model, self.precision
