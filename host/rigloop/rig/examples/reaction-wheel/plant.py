"""The simulated stick and wheel."""

from rigloop import plant_from_equations

plant = plant_from_equations(
    {
        "lean": "dlean",
        "dlean": "gravity*sin(lean) - reaction*(motor - back_emf*wheel)",
        "wheel": "spin*(motor - back_emf*wheel)",
    },
    inputs=["motor"],
    parameters={"gravity": 48, "reaction": 2.6, "spin": 110, "back_emf": 0.026},
)
