"""The main loop of a benchmark program whose parts each print their own figures."""

import argparse
import gc
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping

import torch

from harness import table, tuning

# Yields (what was measured, its figures).
Report = Callable[[argparse.Namespace], Iterator[tuple[str, str]]]


def listed(times: Mapping[str, float], unit: str) -> str:
    return "; ".join(f"{name} {table.figure(time)} {unit}" for name, time in times.items())


def main(parser: argparse.ArgumentParser, reports: Mapping[str, Report]) -> None:
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(reports)}; default: all")
    tuning.add_options(parser)
    options = parser.parse_intermixed_args()
    if unknown := set(options.parts) - set(reports):
        parser.error(f"no part is called {', '.join(unknown)}")
    options.on_gpu = options.target != "host" and torch.cuda.is_available()
    options.device = torch.device("cuda" if options.on_gpu else "cpu")
    options.target = options.target if options.on_gpu else "host"

    table.print_heading(options.on_gpu, "Medians of 15 samples", "Measurement", "Result")
    failed = False
    for name in options.parts or reports:
        torch.manual_seed(0)
        try:
            for row in reports[name](options):
                table.print_row(*row)
        except Exception as error:  # noqa: BLE001
            traceback.print_exc()
            table.print_row(name, f"FAILED: {str(error)[:200]}")
            failed = True
        gc.collect()
        torch.cuda.empty_cache()
    sys.exit(failed)
