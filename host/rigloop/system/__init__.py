"""A graph with its channels and its file: every model, plant, estimator and controller is a `System`."""

from rigloop.system.system import System, load
from rigloop_codegen.channels import Channel

__all__ = ["Channel", "System", "load"]
