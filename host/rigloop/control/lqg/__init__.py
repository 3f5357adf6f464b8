"""Offset-free LQG with a predictor for dead time, whose few free numbers are searched in closed loop."""
