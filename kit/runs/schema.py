"""Every setting of a run, with its default. The descriptions are the Keys table of docs/params.md."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

DEFAULT_STUDY = "volatility"
EXECUTION_KEYS = {"name", "out_dir", "overwrite", "scheduler"}  # the keys that do not affect the results


def is_import_path(name: str) -> bool:
    """Return whether `name` refers to an object in a module, as ``mine.spread`` and ``mine:spread`` do."""
    return "." in name or ":" in name


def _normalize_name(value: Any) -> Any:
    """Strip a name, and lowercase it unless it is an import path."""
    if not isinstance(value, str):
        return value
    return value.strip() if is_import_path(value) else value.strip().lower()


def _parse_names(value: Any) -> list[Any]:
    items = value if isinstance(value, list | tuple) else [value]
    names = [_normalize_name(item) for item in items]
    if any(names.count(name) > 1 for name in names):
        raise ValueError("it contains the same name twice")
    return names


def _parse_name_or_names(value: Any) -> Any:
    names = _parse_names(value)
    return names[0] if len(names) == 1 else names


def _parse_number(value: Any) -> Any:
    """Convert a numeric string to a float, since YAML 1.1 parses 1e-3 as a string."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


Name = Annotated[str, BeforeValidator(_normalize_name)]
Names = Annotated[list[str], BeforeValidator(_parse_names)]
Settings = dict[str, Annotated[Any, BeforeValidator(_parse_number)]]
Seed = Annotated[int, Field(ge=0, lt=2**31 - 1000)]  # leaves room for offsets within a signed 32-bit integer


class ParamsSection(BaseModel):
    """An immutable section of a params file, which rejects unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class ModelParams(ParamsSection):
    """The ``model`` section: which models to use, how to blend them, and the hyperparameters of each."""

    use: Names = Field(["lightgbm"], min_length=1, description="One model, or several to blend.")
    blend: Annotated[Literal["equal", "sized", "learnt"], BeforeValidator(_normalize_name)] = Field(
        "equal",
        description="`equal`, `sized` (network weights grow with the data), or `learnt` on the early-stopping set.",
    )
    rounds: int = Field(400, ge=1, le=100_000, description="Number of boosting rounds; with `patience`, the maximum.")
    patience: int | None = Field(
        None, ge=1, description="Stop boosting after this many rounds without improvement on the early-stopping set."
    )
    inner_share: float = Field(
        0.1, gt=0, le=0.5, description="Fraction of a fold's training time_ids held out as the early-stopping set."
    )
    jitter: float = Field(
        0, ge=0, description="Training noise on market columns, in standard deviations. Networks have their own."
    )
    tuned: bool = Field(False, description="Written by `kit tune`, to label the scores as optimistic.")
    lightgbm: Settings = Field(
        {}, description="LightGBM's native parameters. `learning_rate`, `num_leaves`, `min_data_in_leaf` may be `auto`."
    )
    goss: Settings = Field({}, description="Overrides of `lightgbm` for its GOSS variant.")
    xgboost: Settings = Field({}, description="XGBoost's native parameters.")
    catboost: Settings = Field({}, description="CatBoost's native parameters.")
    forest: Settings = Field({}, description="Parameters of scikit-learn's random forest.")
    svm: Settings = Field({}, description="`c`, `gamma`, `centres` and `max_rows`.")
    linear: Settings = Field({}, description="`alpha`, the L2 penalty of ridge or logistic regression.")
    mlp: Settings = Field({}, description="`layers`, `epochs`, `learning_rate`, `alpha`, `networks` and `jitter`.")
    graph: Settings = Field({}, description="`width`, `epochs`, `learning_rate`, `decay`, `networks` and `jitter`.")
    cnn: Settings = Field({}, description="Those of `graph`, with `bins` and `channels`.")
    tabnet: Settings = Field({}, description="Those of `graph`, with `steps`.")

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        """Accept ``model: NAMES`` for ``model: {use: NAMES}``."""
        return {"use": value} if isinstance(value, str | list) else value

    def get_hyperparameters(self, model_name: str) -> dict[str, Any]:
        """Return the section of a built-in model. That of ``goss`` inherits from that of ``lightgbm``."""
        return self.lightgbm | self.goss if model_name == "goss" else getattr(self, model_name)


class RunParams(ParamsSection):
    """The settings that all studies share."""

    study: str = Field(DEFAULT_STUDY, description="Which study the other keys belong to.")
    name: str = Field("run", pattern=r"^\w[\w .-]*$", description="By default, the params file's name.")
    data_dir: Path | None = Field(None, description="The data directory. Without one, data is simulated.")
    out_dir: Path | None = Field(None, description="The run directory; by default `runs/NAME`.")
    overwrite: bool = Field(False, description="Replace a finished run that has different params.")
    seed: Seed = Field(0, description="Seed of the steps and models.")
    notebooks: list[str] = Field(
        [], min_length=1, validate_default=True, description="The notebooks that a run executes, in order."
    )
    model: ModelParams = ModelParams()

    def get_result_settings(self) -> dict[str, Any]:
        """Return the settings that affect the results, as JSON values."""
        return self.model_dump(mode="json", exclude=EXECUTION_KEYS)


class SimulationParams(ParamsSection):
    """The ``data.simulate`` section: the market that is simulated if there is no ``data_dir``."""

    stocks: int = Field(21, ge=1, description="Number of stocks that are simulated when there is no `data_dir`.")
    buckets: int = Field(400, ge=3, description="Number of simulated training time_ids.")
    times: bool = Field(False, description="Whether the simulated data has times.csv.")
    seed: Seed = Field(0, description="Seed of the simulation.")


class DataParams(ParamsSection):
    """The ``data`` section."""

    sources: Annotated[list[Literal["book", "trade", "extra"]], BeforeValidator(_parse_names)] = Field(
        [],
        description="Which of `book`, `trade` and `extra` to read. By default those present; `extra` without a book.",
    )
    simulate: SimulationParams = SimulationParams()


class FoldParams(ParamsSection):
    """The ``folds`` section: how the rows are split for cross-validation."""

    kind: Name = Field(
        "auto",
        description="`time_id`, `walk_forward`, `recovered` (time order from prices) or `rows` (optimistic). "
        "`auto` walks forward where there is a times.csv.",
    )
    count: int = Field(5, ge=2, le=100, description="Number of folds.")
    seed: Seed = Field(0, description="Seed of the shuffle.")


class ClusterParams(ParamsSection):
    """The ``clusters`` section: the settings of the step ``cluster_means``."""

    k: int = Field(7, ge=1, description="Number of KMeans clusters of stocks.")
    keep: int = Field(5, ge=1, description="Number of the largest clusters that get columns.")


class VolatilityParams(RunParams):
    """The settings of the volatility study."""

    notebooks: list[str] = Field(
        ["01_eda", "02_book_features", "03_trade_features", "04_clustering", "05_lgbm_cv"],
        min_length=1,
        description="The notebooks that a run executes, in order.",
    )
    scheduler: str | None = Field(None, description="A Dask scheduler's address, to run on its cluster.")
    data: DataParams = DataParams()
    features: Annotated[str | list[str], BeforeValidator(_parse_name_or_names)] = Field(
        "baseline", description="A set of built-in features: `baseline`, `clusters`, `forecast` or `competition`."
    )
    steps: Names = Field([], description="The steps that add columns, in order.")
    loss: Name = Field(
        "auto", description="The loss to minimize: `rmspe`, `qlike`, or `auto`, which is QLIKE for imported ticks."
    )
    clusters: ClusterParams = ClusterParams()
    folds: FoldParams = FoldParams()
