"""Gaussian-process regression."""

from rigloop.models.gp.graphs import fit_gp_graphs
from rigloop.models.gp.kernel import Kernel
from rigloop.models.gp.regression import GaussianProcess, fit_gp

__all__ = ["GaussianProcess", "Kernel", "fit_gp", "fit_gp_graphs"]
