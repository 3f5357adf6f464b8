"""The families of models. Each builds a graph from data and settings, and has it trained."""

from collections.abc import Callable
from dataclasses import dataclass

from rigloop.models.data import Data
from rigloop.models.families.discovered import fit_lagrangian
from rigloop.models.families.linear import fit_arx, fit_fir
from rigloop.models.families.mechanical import fit_mechanical
from rigloop.models.families.narx import fit_gp, fit_narx
from rigloop.models.families.networks import fit_gru, fit_lstm, fit_mlp
from rigloop.models.families.spectral import fit_tf
from rigloop.models.families.statespace import fit_nlss, fit_ss
from rigloop.models.settings import Settings
from rigloop.models.training import Effort
from rigloop.system import System


@dataclass(frozen=True)
class Family:
    fit: Callable[[Data, Settings, Effort], System]
    settings: str  # the ones that it reads
    is_linear: bool = False


NETWORK = "history delay layers activation penalty iterations"
FAMILIES = {
    "fir": Family(fit_fir, "history delay penalty", is_linear=True),
    "arx": Family(fit_arx, "history delay feedback noise_order penalty", is_linear=True),
    "tf": Family(fit_tf, "history penalty", is_linear=True),
    "ss": Family(fit_ss, "order delay integrate iterations", is_linear=True),
    "mlp": Family(fit_mlp, NETWORK),
    "narx": Family(fit_narx, f"{NETWORK} feedback degree"),
    "gru": Family(fit_gru, f"{NETWORK} cells"),
    "lstm": Family(fit_lstm, f"{NETWORK} cells"),
    "nlss": Family(fit_nlss, "order delay integrate layers activation penalty iterations"),
    "mechanical": Family(fit_mechanical, "order delay integrate degree iterations"),
    "lagrangian": Family(fit_lagrangian, ""),
    "gp": Family(fit_gp, "history delay feedback"),
}
LINEAR = [name for name, family in FAMILIES.items() if family.is_linear]
