"""Linear models with a model of their noise, fitted by their one-step errors.

That holds where a free run misleads: under feedback, and for plants that are unstable or integrate.
"""

from rigloop.models.armax.regression import Record
from rigloop.models.armax.search import Hints, Identified, identify

__all__ = ["Hints", "Identified", "Record", "identify"]
