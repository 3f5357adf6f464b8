"""Model predictive control with a thinned dual QP. docs/mpc.md derives it."""
