"""A trained recipe, and the prediction path."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from kit._runtime.parallel import choose_worker_count, get_core_count, map_parallel
from kit._runtime.progress import Progress
from kit.data.dataset import DataFolder
from kit.data.row_reader import RowReader
from kit.data.timeline import Timeline
from kit.features.definition import Feature
from kit.features.flags import Flag
from kit.features.windows import InputWindows, map_stock_ids
from kit.forecasting.fitted_pipeline import FittedPipeline
from kit.forecasting.inputs import ForecastInputs, prepare_inputs
from kit.forecasting.intervals import Postprocessor
from kit.forecasting.metadata import TrainingMetadata
from kit.forecasting.scores import Scores
from kit.metrics.losses import Loss
from kit.models.benchmarks import BENCHMARK_LABELS
from kit.steps import Market
from kit.steps.base import Step
from kit.steps.context import Context
from kit.steps.pipeline import PipelineState, extract_history
from kit.storage.fingerprint import requires_single_thread
from kit.storage.serialization import write_objects

FLAG_SEPARATOR = ", "


@dataclass(frozen=True, repr=False, eq=False)
class Forecaster:
    """A trained recipe. Get one from `Recipe.fit`, `CrossValidation.forecaster` or `load`.

    Attributes
    ----------
    features : sequence of Feature
        The recipe's features.
    steps : sequence of Step
        The recipe's shared steps, which need no fit.
    folds : list of FittedPipeline
        The fitted steps and models, whose forecasts are averaged.
    history : pandas.DataFrame
        The columns of the training buckets that steps with ``history`` read.
    metadata : TrainingMetadata
        A description of the training data.
    loss : Loss
        The loss that was minimized.
    notices : list of str
        Caveats, such as that the training data was simulated.
    single_asset_pipeline : FittedPipeline or None
        A model that was trained without cross-sectional columns. It is mixed in at time_ids with fewer stocks than in
        training.
    postprocessor : Postprocessor or None
        The prediction intervals, benchmarks and fallback. None for a forecaster that release 0.1 saved.
    """

    features: Sequence[Feature]
    steps: Sequence[Step]
    folds: list[FittedPipeline]
    history: pd.DataFrame
    metadata: TrainingMetadata
    loss: Loss
    notices: list[str]
    single_asset_pipeline: FittedPipeline | None
    postprocessor: Postprocessor | None

    def __repr__(self) -> str:
        member_names = " + ".join(self.folds[0].model.members_)
        return (
            f"<Forecaster of the next {self.metadata.horizon} s from {self.metadata.window} s: "
            f"{len(self.folds)} x ({member_names}), {len(self.columns)} inputs, {len(self.metadata.stock_ids)} stocks>"
        )

    @property
    def columns(self) -> list[str]:
        """The model's inputs."""
        return self.folds[-1].columns

    def predict(self, data: DataFolder | Path | str, yardsticks: bool = False) -> pd.DataFrame:
        """Forecast the test split of a data directory.

        Parameters
        ----------
        data : DataFolder or path
            It must have the training data's sources, window and horizon.
        yardsticks : bool, default False
            Whether to add a column for each benchmark's forecast.

        Returns
        -------
        pandas.DataFrame
            Indexed by (stock_id, time_id). ``forecast`` is the realized volatility over the horizon: the root of the
            summed squared log returns, not annualized. ``low`` and ``high`` are its 10% and 90% quantiles. ``flag``
            lists what is unusual about the row, or is empty. With times.csv, ``start`` and ``end`` bound the horizon,
            and ``annualised`` is the forecast scaled to a year of trading.
        """
        data = self.metadata.open_compatible_data(data)
        keys = data.keys("test")
        if not len(keys):
            return pd.DataFrame({"forecast": 0.0, "low": 0.0, "high": 0.0, "flag": ""}, keys)
        windows = self.metadata.read_windows(data, self.features, "test")
        timeline, earlier_tables = self._read_earlier_data(data)
        row_reader = data.seconds("test").map_stock_ids(self.metadata.match_stock_ids(data.symbols))
        return self._predict_windows(windows, row_reader, timeline, earlier_tables, yardsticks).set_axis(keys)

    def forecast(
        self,
        quotes: pd.DataFrame | None = None,
        trades: pd.DataFrame | None = None,
        *,
        bars: pd.DataFrame | None = None,
        at: Any = None,
    ) -> pd.DataFrame:
        """Forecast one horizon for each symbol, from ticks or bars in memory.

        Parameters
        ----------
        quotes, trades, bars : pandas.DataFrame, optional
            The same kinds of table as in training, with all rows since the training data ended.
        at : timestamp or str, optional
            The forecast origin. Rows from then on are ignored. Without a time zone, it is on the exchange's clock. By
            default it is the second after the last row.

        Returns
        -------
        pandas.DataFrame
            The columns of `predict`, indexed by symbol.
        """
        from kit.forecasting.live import open_live_windows  # imports the tick importer, which an export omits

        has_history = "start" in self.history and len(self.history) > 0
        history_end = self.history.start.max() if has_history else None
        with open_live_windows(self.metadata, self.features, (quotes, trades, bars), at, history_end) as live:
            return live.index_by_symbol(self._predict_windows(live.windows, live.row_reader, self.metadata.timeline))

    def scores(self, forecast: pd.DataFrame, outcomes: pd.Series | None) -> Scores | None:
        """Score forecasts against the benchmarks, on the rows whose outcome is known.

        Parameters
        ----------
        forecast : pandas.DataFrame
            The result of ``predict(data, yardsticks=True)``.
        outcomes : pandas.Series or None
            The realized volatilities, such as ``data.outcomes``.

        Returns
        -------
        Scores or None
            None if no row has an outcome, or the forecaster has no benchmarks.
        """
        if outcomes is None or not self.postprocessor:
            return None
        rows = forecast.rename(columns={"forecast": "prediction"}).join(outcomes.rename("target"), how="inner")
        return Scores(rows, self.loss, rows.get("start")) if len(rows) else None

    def save(self, folder: Path | str) -> Path:
        """Write the forecaster to a directory that `load` opens. Only user-defined components are pickled.

        Parameters
        ----------
        folder : path
            A new or empty directory, or one that holds a saved forecaster, which is replaced.

        Returns
        -------
        Path
            That directory.
        """
        header = {name: value for name, value in vars(self.metadata).items() if name != "timeline"}
        write_objects(Path(folder).expanduser(), self, header | {"notices": self.notices})
        return Path(folder)

    def predict_rows(self, inputs: ForecastInputs, rows: np.ndarray, context: Context) -> pd.DataFrame:
        """Forecast rows of prepared inputs. `predict`, `forecast` and each cross-validation fold call this.

        Parameters
        ----------
        inputs : ForecastInputs
            The result of `prepare_inputs` with this forecaster's `steps`.
        rows : numpy.ndarray of int
            The sorted indices of the rows to forecast.
        context : Context
            The raw rows and the timeline of `inputs`.

        Returns
        -------
        pandas.DataFrame
            ``prediction``, each blend member's forecast and, given a `postprocessor`, ``low``, ``high`` and each
            benchmark's forecast.
        """
        predictions = self._average_pipelines(inputs.state, rows, context)
        if self.single_asset_pipeline:
            weight = self.metadata.compute_cross_section_weight(inputs.state.table.past_rv.notna())[rows]
            is_mixed = weight < 1
            if is_mixed.any():
                single_asset = self.single_asset_pipeline.predict(inputs.state, rows[is_mixed], context)
                weight = weight[is_mixed, np.newaxis]
                predictions.loc[is_mixed] = weight * predictions[is_mixed] + (1 - weight) * single_asset
        if not self.postprocessor:
            return predictions
        return self.postprocessor.apply(predictions, inputs.benchmark_terms.take(rows), inputs.is_invalid[rows])

    def _average_pipelines(self, state: PipelineState, rows: np.ndarray, context: Context) -> pd.DataFrame:
        if len(self.folds) == 1:
            return self.folds[0].predict(state, rows, context)
        predict = partial(FittedPipeline.predict, state=state, rows=rows, context=context)
        worker_count = 1 if requires_single_thread(self) else choose_worker_count(len(self.folds))
        first, *others = map_parallel(predict, self.folds, Progress("Forecasting"), worker_count)
        return sum(others, first) / len(self.folds)

    def _predict_windows(
        self,
        windows: InputWindows,
        row_reader: RowReader,
        timeline: Timeline,
        earlier_tables: Sequence[pd.DataFrame] = (),
        with_benchmarks: bool = False,
    ) -> pd.DataFrame:
        """Forecast `windows` and format the result. `timeline` and `earlier_tables` hold the data before them."""
        timeline = timeline.extend(windows.periods)
        feed_failures = windows.detect_feed_failures(timeline)
        # Without a fallback, the model has to forecast from whatever the window holds.
        is_invalid = feed_failures.any(axis=1).to_numpy() & (self.postprocessor is not None)
        thread_count = max(1, get_core_count() // len(self.folds))
        context = Context(self.loss, threads=thread_count, seconds=row_reader, timeline=timeline)
        with threadpool_limits(1):
            before = [self.history, *(extract_history(self.steps, table, context) for table in earlier_tables)]
            inputs = prepare_inputs(
                windows.table, is_invalid, self.steps, context, before=before, with_ewma=with_benchmarks
            )
            predictions = self.predict_rows(inputs, np.arange(len(windows.table)), context)

        result = predictions.reindex(columns=["prediction", "low", "high"]).rename(columns={"prediction": "forecast"})
        if self.metadata.hours_per_year:
            origins = windows.table.start + pd.Timedelta(seconds=timeline.window)
            period = pd.DataFrame({"start": origins, "end": origins + pd.Timedelta(seconds=timeline.horizon)})
            horizons_per_year = 3600 * self.metadata.hours_per_year / timeline.horizon
            result = period.join(result).assign(annualised=result.forecast * np.sqrt(horizons_per_year))
        result["flag"] = _format_flags(feed_failures.join(self._compute_flags(windows.table)))
        return result.join(predictions.filter(list(BENCHMARK_LABELS))) if with_benchmarks else result

    def _compute_flags(self, table: pd.DataFrame) -> pd.DataFrame:
        flags = self.metadata.compute_flags(table)
        has_market_step = any(isinstance(step, Market) for step in self.folds[0].steps)
        if self.metadata.median_stock_count > 1 and (self.single_asset_pipeline or has_market_step):
            flags[Flag.FEWER_STOCKS] = self.metadata.compute_cross_section_weight(pd.Series(True, table.index)) < 1
        return flags

    def _read_earlier_data(self, data: DataFolder) -> tuple[Timeline, list[pd.DataFrame]]:
        """Return the timeline up to the test split of `data`, and its training buckets that `history` lacks."""
        metadata, timeline = self.metadata, self.metadata.timeline
        if not metadata.has_timestamps or data.starts is None:
            return timeline, []
        periods = data.read_timeline("train")
        if periods is not None:
            timeline = timeline.extend(map_stock_ids(periods, metadata.match_stock_ids(data.symbols)))
        needs_windows = periods is None or not self.history.empty
        if not data.has_training_rows or not needs_windows:
            return timeline, []
        windows = metadata.read_windows(data, self.features, "train")
        if periods is None:
            timeline = timeline.extend(windows.periods)
        if self.history.empty:
            return timeline, []
        new_buckets = windows.table[~windows.table.start.isin(self.history.start)]
        return timeline, [new_buckets] if len(new_buckets) else []


def count_flags(forecast: pd.DataFrame) -> dict[str, int]:
    """Count the forecasts that have each flag.

    Parameters
    ----------
    forecast : pandas.DataFrame
        The result of `Forecaster.predict`.

    Returns
    -------
    dict of str to int
        The number of all ``rows``, and then the number for each flag that occurs.
    """
    flag_counts = forecast.flag.str.get_dummies(FLAG_SEPARATOR).sum().drop("", errors="ignore")
    return {"rows": len(forecast)} | flag_counts.to_dict()


def _format_flags(flags: pd.DataFrame) -> pd.Series:
    """Join the names of each row's true columns."""
    # True times a string is that string and False times it is empty, so the product concatenates the names.
    return flags.dot(flags.columns + FLAG_SEPARATOR).str.removesuffix(FLAG_SEPARATOR)
