"""What the rig's owner knows, from scales and a data sheet."""

from rigloop import plant_from_equations

plant = plant_from_equations(
    {
        "lean": "dlean",
        "dlean": "gravity*sin(lean) - reaction*(motor - back_emf*wheel)",
        "wheel": "spin*(motor - back_emf*wheel)",
    },
    inputs=["motor"],
    parameters={"gravity": 55, "reaction": 3, "spin": 95, "back_emf": 0.024},
)
