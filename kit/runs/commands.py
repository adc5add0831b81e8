"""The two commands that write a table without executing a notebook: ``kit features`` and ``kit predict``.

A bucket is the raw rows of one (stock_id, time_id), and a split is ``train`` or ``test``.
"""

from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from kit._runtime.filesystem import escape_formulas, write_atomically
from kit._runtime.parallel import on_cluster
from kit.data.dataset import RESERVED_FILE_NAMES, DataFolder
from kit.data.keys import KEY_COLUMNS
from kit.errors import InputError
from kit.features.engine.builder import compute_features, select_available_features
from kit.runs.params import Changes
from kit.runs.schema import VolatilityParams
from kit.runs.workspace import Workspace

FORECAST_HEADER = b"row_id,target"


def write_features(
    params_file: str | Path, data: str | Path | None, out: str | Path, changes: Changes = ()
) -> dict[Path, dict[str, int]]:
    """Compute the per-bucket features of a params file, and write ``features_SPLIT.parquet`` for each split.

    Parameters
    ----------
    params_file : str or Path
        The params file's path, or its name in the workspace's ``params/``.
    data : str, Path or None
        The data directory. With None, the file's ``data_dir``.
    out : str or Path
        The output directory. Only tables that this function wrote are replaced.
    changes : sequence of str or mapping, optional
        Overrides, as ``["features=clusters"]`` or ``{"features": "clusters"}``.

    Returns
    -------
    dict of Path to dict
        For each file written, the number of input rows that each cleaning rule affected.
    """
    from kit.runs.recipe_builder import build_recipe  # imports the models, which `predict` may not need

    workspace = Workspace.find(params_file)
    params = workspace.load(VolatilityParams, params_file, data, changes=changes)
    if not params.data_dir:
        raise InputError("`kit features` needs a data directory. Add --data DIR.")
    recipe = build_recipe(params, workspace.module_directories, workspace.find_params_file(params_file))
    dataset = DataFolder(params.data_dir, params.data.sources)
    dataset.check()

    paths = {split: Path(out) / f"features_{split}.parquet" for split in ("train", "test")}
    for path in paths.values():
        if path.exists() and not _is_feature_table(path):
            raise InputError(
                f"{path} was not written by `kit features`, so it is not replaced. Choose another directory."
            )

    counts_by_path = {}
    with on_cluster(params.scheduler), ExitStack() as pending_writes:  # writes both splits, or neither
        for split in dataset.splits:
            features = select_available_features(dataset, recipe.features)
            table, cleaning_counts = compute_features(dataset, features, split)
            table.attrs = {"simulated": dataset.simulated, "cleaned": cleaning_counts}
            staging_path = pending_writes.enter_context(write_atomically(paths[split]))
            table.to_parquet(staging_path, compression=None, use_dictionary=False)
            counts_by_path[paths[split]] = cleaning_counts
    if "test" not in dataset.splits:
        paths["test"].unlink(missing_ok=True)  # an existing file is from an earlier call on other data
    return counts_by_path


def predict(run: str | Path, data: str | Path, out: str | Path | None = None) -> pd.DataFrame:
    """Forecast the test split of a data directory.

    Like `kit.load`, this executes any user-defined code that was saved in `run`.

    Parameters
    ----------
    run : str or Path
        The directory of a finished run or of a saved forecaster.
    data : str or Path
        A data directory with a test split.
    out : str or Path, optional
        A CSV file to write. If it is given, the flag counts and any scores are printed too. An existing file is
        replaced only if it is empty or a forecast.

    Returns
    -------
    pandas.DataFrame
        ``row_id`` and ``target``. For imported ticks, ``symbol`` and the columns of `Forecaster.predict` follow. For
        other data with timestamps, ``flag`` follows if any row is flagged.
    """
    # These import the models, which `write_features` loads only after it has validated the params.
    from kit.forecasting.forecaster import count_flags
    from kit.forecasting.loading import load
    from kit.models.benchmarks import BENCHMARK_LABELS

    if out:
        _validate_forecast_path(Path(out), Path(data))
    forecaster = load(run)
    dataset = forecaster.metadata.open_compatible_data(data)
    forecast = forecaster.predict(dataset, yardsticks=bool(out) and dataset.outcomes is not None)
    table = _build_forecast_table(forecast.drop(columns=list(BENCHMARK_LABELS), errors="ignore"), dataset)
    if not out:
        return table

    with write_atomically(Path(out)) as staging_path:
        table.to_csv(staging_path, index=False)
    flag_counts = ", ".join(f"{description} {count:,}" for description, count in count_flags(forecast).items())
    print(f"Wrote {out}: {flag_counts}")
    scores = forecaster.scores(forecast, dataset.outcomes)
    if scores:
        print(scores)
        print(f"Scored on the {len(scores.rows):,} rows whose outcome is in the ticks.")
    for notice in forecaster.notices:
        print(f"About the run: {notice}")
    return table


def _build_forecast_table(forecast: pd.DataFrame, dataset: DataFolder) -> pd.DataFrame:
    table = dataset.submission(forecast.forecast)
    test_rows = forecast.loc[dataset.row_ids.index].reset_index()
    if dataset.symbols:
        table["symbol"] = escape_formulas(test_rows.stock_id.map(dataset.symbols))
        return table.join(test_rows.drop(columns=KEY_COLUMNS))
    if dataset.starts is not None and (forecast.flag != "").any():
        table["flag"] = test_rows.flag
    return table


def _validate_forecast_path(path: Path, data_directory: Path) -> None:
    """Raise if writing a forecast to `path` would replace anything but an earlier forecast."""
    if path.is_dir():
        raise InputError(f"{path} is a directory. Name a file, such as {path / 'forecast.csv'}.")
    if path.resolve().parent == data_directory.resolve() and path.name.lower() in RESERVED_FILE_NAMES:
        raise InputError(f"{path} is a file of the data directory. Name another, such as forecast.csv.")
    if path.is_file():
        with path.open("rb") as file:
            header = file.read(len(FORECAST_HEADER))
        if header not in (b"", FORECAST_HEADER):
            raise InputError(f"{path} is not a forecast, so it is not replaced. Name another file.")


def _is_feature_table(path: Path) -> bool:
    """Return whether `path` is a Parquet file with the ``cleaned`` attribute that `write_features` sets."""
    try:
        metadata = pq.read_schema(path).metadata or {}
    except (OSError, pa.ArrowException):
        return False
    return b'"cleaned"' in metadata.get(b"PANDAS_ATTRS", b"")
