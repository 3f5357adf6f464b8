"""The models that `rig.toml` names: its estimator and its virtual sensors."""

import pkgutil
import runpy

from rigloop.parts import limited
from rigloop.rig.rig import Apparatus, with_default_rates
from rigloop.system import Channel, System, load
from rigloop_codegen.errors import UserError


def load_model(rig: Apparatus, reference: str) -> System:
    """A model file, or a function of the tick: `file.py:function` or `package.module:function`."""
    source, _, function = reference.rpartition(":")
    if not source or not function.isidentifier():
        return load(rig.folder / reference)
    try:
        if source.endswith(".py"):
            make = runpy.run_path(str(rig.folder / source))[function]
        else:
            make = pkgutil.resolve_name(reference)
    except (OSError, KeyError, ImportError, AttributeError, ValueError) as error:
        raise UserError(f"rig.toml names {reference}, which cannot be loaded: {error!r}.") from error
    if not isinstance(system := make(rig.dt_s), System):
        raise UserError(f"{reference} must return a System, not {type(system).__name__}.")
    return system


def load_estimator(rig: Apparatus) -> System | None:
    return load_model(rig, rig.estimator.model) if rig.estimator else None


def sensed_channels(rig: Apparatus, estimator: System | None) -> list[Channel]:
    """The sensors' channels, and then the estimator's."""
    if not (rig.estimator and estimator):
        return rig.sensor_channels
    limits = rig.estimator.limits
    estimated = [
        limited(each, limits.get(each.name), rig.estimator.lookahead_s) for each in estimator.outputs
    ]
    return with_default_rates([*rig.sensor_channels, *estimated])
