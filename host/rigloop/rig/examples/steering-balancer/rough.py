"""What the robot's owner knows, from scales and a ruler. Tune it with --model rough.py."""

from rigloop import builtin_plant

plant = builtin_plant("steering-balancer", {"body_mass_kg": 0.9, "height_m": 0.07, "resistance_ohm": 7})
