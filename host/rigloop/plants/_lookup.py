"""Finds a plant from what a user gave. Only this module tells the kinds of plant apart."""

import os
import pkgutil
import runpy
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Protocol, TypeAlias

from rigloop.arms.plant import arm_plant
from rigloop.arms.read import read_arm
from rigloop.files import PathLike
from rigloop.plants._mujoco import MujocoPlant
from rigloop.system import System, load
from rigloop.system.local import LocalModel
from rigloop.system.motion import DynamicModel
from rigloop.system.plant import Plant
from rigloop.system.recurrence import Recurrence
from rigloop_codegen.errors import UserError, suggest


class Discovered(Protocol):
    """The result of `discover`."""

    @property
    def model(self) -> System: ...


PlantSource: TypeAlias = Plant | MujocoPlant | System | Discovered | PathLike


def builtin_names() -> list[str]:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    return [module.name.replace("_", "-") for module in modules if not module.name.startswith("_")]


def builtin_plant(name: str, parameters: Mapping[str, float] | None = None) -> Plant:
    if name.replace("_", "-") not in builtin_names():
        raise UserError(f"There is no built-in plant {name!r}. {suggest(name, builtin_names())}")
    return _nominal(name.replace("-", "_")).with_parameters(parameters or {})


@cache
def _nominal(module: str) -> Plant:
    plant: Plant = import_module(f"rigloop.plants.{module}").plant()
    return plant


def load_plant(
    source: PlantSource, parameters: Mapping[str, float] | None = None, folder: PathLike = "."
) -> Plant | MujocoPlant | System:
    """A built-in plant, or a file in `folder`: Python that defines `plant`, URDF, MuJoCo XML, or a model.

    A discovered model gives its continuous plant, and a controller the one that it was designed for. Any
    other model stays a `System`, with its sample time. `parameters` replace the plant's own values.
    """
    found = _read(source, folder)
    if isinstance(found, System):
        equations = found.equations or (found.design and found.design.equations)
        found = Plant.of(equations) if equations else found
    if isinstance(found, Plant):
        return found.with_parameters(parameters) if parameters else found
    if parameters:
        raise UserError(f"{source} has no parameters to set. Remove {', '.join(parameters)}.")
    return found


@dataclass(frozen=True)
class Designable:
    """A model, as the one of the forms that a controller's file can carry."""

    equations: Plant | None
    recurrence: Recurrence | None
    unexcited: Mapping[str, tuple[float, float]]  # positions that are known in this range only
    local: LocalModel | None = None
    noise: tuple[float, ...] = ()  # of each output, in a black box's logs

    @property
    def model(self) -> DynamicModel:
        model = self.equations or self.local or self.recurrence
        assert model
        return model


def load_designable(source: PlantSource, rough: Mapping[str, float] | None = None) -> Designable:
    """`rough` are values for a known plant's parameters. An identified model has no use for them."""
    read = _read(source, ".")
    unexcited = read.unexcited if isinstance(read, System) else {}
    found = load_plant(read)
    if isinstance(found, Plant):
        return Designable(
            found.with_parameters(rough or {}) if found.covariance is None else found, None, unexcited
        )
    noise = found.validation.noise if isinstance(found, System) and found.validation else ()
    if isinstance(found, System) and found.local:
        return Designable(None, None, {}, found.local, noise)
    if isinstance(found, System):
        model = Recurrence(
            found.graph, found.inputs, found.outputs, found.dt_s, error_bound=found.error_bound
        )
        return Designable(None, model, unexcited, noise=noise)
    return Designable(found.equations(), None, unexcited)


def _read(source: PlantSource, folder: PathLike) -> Plant | MujocoPlant | System:
    if isinstance(source, Plant | MujocoPlant | System):
        return source
    if not isinstance(source, str | os.PathLike):
        return source.model
    path = Path(folder, source)
    if not path.suffix and not path.is_file():
        return builtin_plant(str(source))
    if not path.is_file():
        raise UserError(f"{path}: there is no such plant or model file. Check the path.")
    if path.suffix.lower() in (".urdf", ".xacro"):
        return arm_plant(read_arm(path))
    if path.suffix == ".xml":
        return MujocoPlant(path)
    if path.suffix != ".py":
        return load(path)
    found = runpy.run_path(str(path)).get("plant")
    found = found() if callable(found) else found
    if not isinstance(found, Plant | MujocoPlant | System):
        raise UserError(
            f"{path} must define `plant`, as made by plant_from_equations or plant_from_lagrangian."
        )
    return found
