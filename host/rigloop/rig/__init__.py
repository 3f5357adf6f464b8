"""`rig.toml`: what is wired to which pin, in which units, and within which limits."""

from rigloop.rig.load import RigSource, example_folder, example_names, load_rig
from rigloop.rig.rig import Apparatus, Rig

__all__ = ["Apparatus", "Rig", "RigSource", "example_folder", "example_names", "load_rig"]
