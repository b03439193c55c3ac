"""Tunes an operator for the CPU, and calls it on NumPy arrays."""

from pathlib import Path

import numpy as np

import tilewright

db = tilewright.tune(Path(__file__).with_name("axpy.tw"), {"n": (1, 4096)}, db="axpy.db", target="host", space=0)
x = np.array([1, 2, 3], np.float32)
print(db["axpy"](2.0, x, 10 * x))
