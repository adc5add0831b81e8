"""Loads a saved forecaster of any format."""

from pathlib import Path

from kit import models, steps
from kit.data.timeline import Timeline
from kit.errors import InputError
from kit.features.definition import Feature
from kit.forecasting.fitted_pipeline import FittedPipeline
from kit.forecasting.forecaster import Forecaster
from kit.forecasting.intervals import Postprocessor, PredictionInterval
from kit.forecasting.metadata import TrainingMetadata
from kit.metrics.losses import QLIKE, RMSPE, Loss
from kit.models.adapter import EstimatorAdapter
from kit.models.benchmarks import BenchmarkModels
from kit.models.encoding import Encoding, Scaling
from kit.steps.base import FunctionStep
from kit.steps.bucket_lags import BucketLags
from kit.storage.serialization import MANIFEST_FILE, read_objects, read_verified_manifest

# Saved files contain these names and those of their fields. A rename needs an entry in kit.storage.migrations.
STORED_CLASSES = {
    stored_class.__name__: stored_class
    for stored_class in [
        *(Forecaster, TrainingMetadata, Timeline, FittedPipeline, Postprocessor, PredictionInterval),
        *(Feature, FunctionStep, BucketLags, EstimatorAdapter, BenchmarkModels, Encoding, Scaling, Loss, RMSPE, QLIKE),
        *(getattr(package, name) for package in (models, steps) for name in package.__all__),
    ]
}


def load(folder: Path | str) -> Forecaster:
    """Load a forecaster that this release or an earlier one saved.

    User-defined features, steps and models in it are unpickled, which runs their code. Load only what you trust.

    Parameters
    ----------
    folder : path
        A directory that `Forecaster.save` wrote, or a finished run directory.

    Returns
    -------
    Forecaster

    Raises
    ------
    InputError
        If a file is missing, fails its checksum or has a newer format, or a component needs an absent library.
    """
    directory = find_forecaster_directory(folder)
    if read_verified_manifest(directory)["format"] == 1:
        from kit.forecasting.format1 import read_forecaster

        return read_forecaster(directory)
    try:
        return read_objects(directory, STORED_CLASSES)
    except ImportError as error:
        raise InputError(
            f"{directory} holds a component that needs {error.name}. Install that, and try again."
        ) from error


def find_forecaster_directory(directory: Path | str) -> Path:
    """Return `directory` or its subdirectory ``models``, whichever holds a saved forecaster."""
    directory = Path(directory).expanduser()
    for candidate in (directory, directory / "models"):
        if (candidate / MANIFEST_FILE).is_file():
            return candidate
    raise InputError(f"{directory} holds no saved forecaster. Name a finished run directory, or one that `save` wrote.")
