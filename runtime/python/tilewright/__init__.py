"""Runs Tilewright's tuned operators on any DLPack tensor. `tilewright.torch` makes them PyTorch operators."""

from tilewright._native import version as __version__
from tilewright.database import Database
from tilewright.errors import DatabaseError, DeviceError, Error, InvalidArgument, NotFound, NotTuned
from tilewright.stored_operator import Choice, Operator, Parameter
from tilewright.tuning import Problem, tune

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
    "__version__",
    "tune",
]
