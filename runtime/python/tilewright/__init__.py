"""Runs Tilewright's tuned operators on any DLPack tensor. `tilewright.torch` makes them PyTorch operators."""

from tilewright._native import version as __version__
from tilewright.database import Database
from tilewright.errors import DatabaseError, DeviceError, Error, InvalidArgument, NotFound, NotTuned, SlowPathWarning
from tilewright.interpreter import Reference
from tilewright.stored_operator import Choice, Operator, Parameter
from tilewright.tuning import Problem, tune
from tilewright.weights import Weights

__all__ = [
    "Choice",
    "Database",
    "DatabaseError",
    "DeviceError",
    "Error",
    "InvalidArgument",
    "NotFound",
    "NotTuned",
    "Operator",
    "Parameter",
    "Problem",
    "Reference",
    "SlowPathWarning",
    "Weights",
    "__version__",
    "tune",
]
