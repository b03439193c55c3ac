"""Translates PyTorch's graphs into operators. Only `compile`, `translate` and the back end import it."""
