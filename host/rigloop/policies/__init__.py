"""Policies from other tools: the environment that they train in, and the controller that they become."""
