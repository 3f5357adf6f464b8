"""Experiments on a rig that is not known yet, and the trial that gives the verdict."""
