"""The task, the uncertainty of a model, and the one closed loop that every method is tried on."""
