"""Run the benchmarks and print their measurements. The simulated data is kept for later runs."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import kit
from benchmarks import experiment, features, interfaces, live, scale, ticks
from benchmarks.timing import Measurements
from kit._runtime.parallel import get_core_count

# The stock count and the bucket count of each simulated market.
MARKET_SHAPES = {"competition": (112, 3830), "small": (10, 200), "wide": (3000, 150), "long": (5, 80_000)}


def prepare_market(scratch_directory: Path, shape: str = "competition") -> Path:
    """Return the data directory of a simulated market, and simulate it if it does not exist."""
    directory = scratch_directory / shape
    return directory if directory.exists() else kit.simulate(directory, *MARKET_SHAPES[shape])


def measure_shapes(scratch_directory: Path) -> Measurements:
    """Measure the feature engine on the three large markets."""
    shapes = ("competition", "wide", "long")
    return scale.measure_shapes({shape: prepare_market(scratch_directory, shape) for shape in shapes})


def measure_commands(scratch_directory: Path, shape: str) -> Measurements:
    """Measure the main commands on the market of one shape."""
    return scale.measure_commands(prepare_market(scratch_directory, shape), scratch_directory)


# Each benchmark takes the scratch directory.
BENCHMARKS: dict[str, Callable[[Path], Measurements]] = {
    "features": lambda scratch: features.compare_implementations(prepare_market(scratch)),
    "own-feature": lambda scratch: features.measure_user_feature(prepare_market(scratch)),
    "experiment": lambda scratch: experiment.compare_with_published(prepare_market(scratch), scratch),
    "shapes": measure_shapes,
    "interfaces": interfaces.measure_interfaces,
    "networks": lambda scratch: scale.measure_networks(prepare_market(scratch), scratch),
    "start-up": lambda scratch: scale.measure_startup(),
    "import": ticks.measure_import,
    "live": live.measure_live_forecast,
    "ten-times": lambda scratch: scale.measure_tenfold_data(prepare_market(scratch), scratch),
} | {shape: partial(measure_commands, shape=shape) for shape in MARKET_SHAPES}


def main() -> None:
    """Run the benchmarks that the command line names, or all of them."""
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", choices=BENCHMARKS, help="any of: %(choices)s")
    parser.add_argument(
        "--scratch", type=Path, default=Path("data/bench"), help="the working directory, which needs about 20 GB"
    )
    arguments = parser.parse_args()
    arguments.scratch.mkdir(parents=True, exist_ok=True)
    print(f"{get_core_count()} cores")
    for name in arguments.names or BENCHMARKS:
        print(name, flush=True)
        for label, value in BENCHMARKS[name](arguments.scratch).items():
            print(f"  {label:<52}{value:>14,.4f}", flush=True)


if __name__ == "__main__":
    main()
