"""The rows of sweep.py: PyTorch functions, with the shapes and types of their inputs."""

from workloads import convolutions, model_layers, operators, projections, spellings
from workloads.workload import Workload

ALL: list[Workload] = [
    *convolutions.WORKLOADS,
    *projections.WORKLOADS,
    *model_layers.WORKLOADS,
    *operators.WORKLOADS,
    *spellings.WORKLOADS,
]
