"""The ``run`` object of the dividend notebooks.

A factor is a predictor column, and the fusion is the ensemble of the models.
"""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from kit._runtime.filesystem import escape_formulas
from kit.dividends.config import ColumnParams, DividendParams, FileParams
from kit.dividends.factors import PUBLISHED_FACTOR_INPUTS, Dataset, build_dataset
from kit.dividends.panel import CompanyPanel, find_data_files, read_panel
from kit.dividends.simulate import simulate_panel
from kit.dividends.walk import BASE_RATE, FUSION, ONE_FACTOR, Candidates, WalkForwardResult, find_label_years
from kit.errors import InputError
from kit.reporting.html import ReportSection
from kit.runs.modules import resolve_user_modules
from kit.runs.recipe_builder import build_model
from kit.runs.run import Run

# For each flag, its short label on plots and its warning.
FLAG_TEXTS = {
    "simulated": ("simulated data", "The data is simulated: these scores say nothing about real companies."),
    "tags": ("leaking tags", "Concept tags are a late snapshot: they leak, so these scores are optimistic."),
    "prices": ("leaking prices", "Adjusted prices reveal later stock dividends, so these scores are optimistic."),
}
CONTEST_LABEL_WARNING = (
    "The contest's label marks a payout above 0.5 per share, cash included. "
    "That differs from the standard definition of 5 or more new shares per 10."
)
REPORT_INTRODUCTION = (
    "We forecast which companies will distribute many new shares, a high stock dividend, next year, from earlier years "
    "alone. The fusion is the mean of several models. AUC is the probability that it ranks a company that pays above "
    "one that does not, so a random ranking scores 0.5."
)


class DividendRun(Run[DividendParams]):
    """A run of the dividend study: its params, its data, and the directory for its results. Create it with `open`."""

    schema = DividendParams
    flag_texts = FLAG_TEXTS

    @cached_property
    def data_directory(self) -> Path:
        """The directory of the tables. Without ``data_dir``, they are simulated on first use."""
        return self.params.data_dir or self.get_simulated_directory(simulate_panel, self.params.simulate.model_dump())

    @cached_property
    def panel(self) -> CompanyPanel:
        """The joined tables."""
        return read_panel(self.data_directory, self.params)

    @cached_property
    def dataset(self) -> Dataset:
        """The factors, and the next year's labels."""
        return build_dataset(self.panel, self.params)

    @cached_property
    def candidates(self) -> Candidates:
        """The unfitted models, by name and then by setting."""
        with resolve_user_modules(self.workspace.module_directories, self.origin):
            return {
                name: {setting: build_model(model_params) for setting, model_params in params_by_setting.items()}
                for name, params_by_setting in self.params.expand_tuning_grids().items()
            }

    @property
    def flags(self) -> dict[str, bool]:
        """Whether each key of `FLAG_TEXTS` applies to this run."""
        return {"simulated": not self.params.data_dir, **self.params.leaks.model_dump()}

    @property
    def notices(self) -> list[str]:
        """The warnings that accompany every result."""
        notices = super().notices
        columns = self.params.columns
        if self.params.data_dir and not columns.share_ratio and columns.label == ColumnParams().label:
            notices.append(CONTEST_LABEL_WARNING)
        return notices

    def check(self) -> None:
        """Raise `InputError` for invalid params or data, before any model is fitted."""
        if self.params.model.patience:
            raise InputError(f"{self.origin}: this study does not stop early. Replace model.patience by model.rounds.")
        if not self.params.data_dir and self.params.files != FileParams():
            raise InputError(
                f"{self.origin}: `files` describes a data directory, but none is given. Add --data (`data_dir`)."
            )
        _ = self.candidates  # building the models validates their settings
        find_label_years(self.dataset, self.data_directory / self.params.files.years)

    def list_data_files(self) -> list[Path]:
        """Return the paths of the tables that the run reads."""
        return list(find_data_files(self.data_directory, self.params).values())

    def describe_published_factors(self) -> pd.DataFrame:
        """Tabulate the published study's factors: the columns that each needs, and whether the data has them."""
        table = pd.Series(PUBLISHED_FACTOR_INPUTS).to_frame("needs the columns")
        table["supplied"] = ["no" if name in self.dataset.unavailable_factors else "yes" for name in table.index]
        return table

    def describe_data(self) -> list[str]:
        """Return sentences about the unavailable factors, the unused years, and the counts of rows and columns."""
        sentences = []
        unavailable = [
            f"{name} (needs {inputs})"
            for name, inputs in PUBLISHED_FACTOR_INPUTS.items()
            if name in self.dataset.unavailable_factors
        ]
        if unavailable:
            sentences.append(f"The data cannot supply {', '.join(unavailable)}.")
        years = set(self.dataset.years.tolist())
        unused_years = sorted(years - set(find_label_years(self.dataset)) - {max(years)})
        if unused_years:
            sentences.append(f"Label years with too few of one outcome, not used: {', '.join(map(str, unused_years))}.")
        counts = self.panel.row_counts | {"columns left out": len(self.panel.excluded_columns)}
        count_phrases = [f"{description}: {count:,}" for description, count in counts.items() if count]
        sentences.append("; ".join(count_phrases).capitalize() + ".")
        return sentences

    def save(self, result: WalkForwardResult, importance: pd.Series, sections: Sequence[ReportSection] = ()) -> None:
        """Write the run directory atomically.

        Parameters
        ----------
        result : WalkForwardResult
            The result of `kit.dividends.walk.walk_forward`.
        importance : pandas.Series
            The result of ``result.compute_importance()``.
        sections : sequence of tuple, optional
            The sections of the report, each as (title, text, figures and tables).
        """
        comparison = result.compare_models()
        predictions = result.rank_companies()
        auc = comparison.AUC
        top_precision = comparison[f"top {result.top_count}"]
        validation_years = ", ".join(map(str, result.validation_years))
        result_sentences = [
            f"The fusion's mean AUC is {auc[FUSION]:.4f} over label years {validation_years} "
            f"({result.benchmark_factor} alone: {auc[ONE_FACTOR]:.4f}).",
            f"predictions.csv ranks {len(predictions):,} companies for year {predictions.year.iloc[0]}.",
        ]
        data_sentences = self.describe_data()
        metrics = self._build_metrics(result, comparison, summary=result_sentences + data_sentences)
        headline = {
            "mean AUC of the fusion": f"{auc[FUSION]:.3f}",
            "AUC of one factor": f"{auc[ONE_FACTOR]:.3f}",
            f"precision in the top {result.top_count}": f"{top_precision[FUSION]:.0%}",
            "base rate": f"{top_precision[BASE_RATE]:.0%}",
        }
        title = f"High stock dividends: {self.params.name}"
        paragraphs = [REPORT_INTRODUCTION, " ".join(result_sentences), *data_sentences]
        with self.write_results(title, headline, metrics, sections, opening=paragraphs) as directory:
            predictions["stock_id"] = escape_formulas(predictions.stock_id)
            predictions.to_csv(directory / "predictions.csv", index=False)
            oof = result.oof.reset_index()
            oof.attrs = {"notices": self.notices}
            oof.to_parquet(directory / "oof.parquet", index=False)
            importance.to_frame().to_parquet(directory / "importance.parquet")

    def _build_metrics(self, result: WalkForwardResult, comparison: pd.DataFrame, summary: list[str]) -> dict[str, Any]:
        """Build the content of metrics.json."""
        return {
            "auc": comparison.AUC[FUSION],
            "label_years": list(result.validation_years),
            "scored_rows": len(result.oof),
            "models": comparison.to_dict("index"),
            "by_year": result.scores.reset_index().to_dict("records"),
            "choices": result.describe_choices().to_dict(),
            "one_factor": result.benchmark_factor,
            "unavailable_factors": self.dataset.unavailable_factors,
            "left_out_columns": self.panel.excluded_columns,
            "simulated": self.flags["simulated"],
            "leaks": self.params.leaks.model_dump(),
            "notices": self.notices,
            "summary": summary,
        }
