"""Known systems. Each public module here is a built-in plant of its name, and has a function `plant`."""

from rigloop.plants._lookup import (
    Designable,
    PlantSource,
    builtin_names,
    builtin_plant,
    load_designable,
    load_plant,
)
from rigloop.plants._symbolic import plant_from_equations, plant_from_lagrangian
from rigloop.system.plant import Plant

__all__ = [
    "Designable",
    "Plant",
    "PlantSource",
    "builtin_names",
    "builtin_plant",
    "load_designable",
    "load_plant",
    "plant_from_equations",
    "plant_from_lagrangian",
]
