"""The base class of the built-in models, which converts a table to the matrix that each one fits."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import ValidationError, create_model
from sklearn.base import BaseEstimator, RegressorMixin

from kit._runtime.components import declare_fitted_field
from kit.errors import InputError, suggest_choice
from kit.metrics.objectives import OBJECTIVES, Objective, ObjectiveName
from kit.models.encoding import Encoding, Scaling, split_into_blocks
from kit.steps.context import DEFAULT_CONTEXT, Context


@dataclass(repr=False, eq=False)
class Model(RegressorMixin, BaseEstimator):
    """An estimator that minimizes the objective of the context's loss.

    A subclass sets the class variables, and implements ``_fit_matrix`` and ``_predict_matrix``.

    Attributes
    ----------
    encoding_ : Encoding
        The training table's columns and category levels.
    scaling_ : Scaling or None
        The standardization of the inputs, or None if the model accepts missing values.
    objective_ : {"squared", "gamma", "logistic"}
        The objective that was fitted.
    """

    name: ClassVar[str]  # in a params file
    description: ClassVar[str]  # a noun phrase for generated prose
    # Hyperparameter ranges, searched on a log scale. A range with integer bounds is searched over integers.
    search_space: ClassVar[Mapping[str, tuple[float, float]]]
    # A neural network adds its own input noise, and needs more rows than trees do.
    is_network: ClassVar[bool] = False
    # If false, the model receives standardized columns, with the median for missing values.
    accepts_missing_values: ClassVar[bool] = False
    # Whether a blend may divide its threads between this model and its other members, and fit them at the same time.
    fits_concurrently: ClassVar[bool] = False

    scaling_: Scaling | None = declare_fitted_field()
    encoding_: Encoding = declare_fitted_field()
    objective_: ObjectiveName = declare_fitted_field()

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], rounds: int, patience: int | None) -> Self:
        """Create the model from its section of a params file.

        Parameters
        ----------
        settings : mapping
            The values under ``model.<name>``. They are validated against the types of the class's fields.
        rounds, patience : int
            ``model.rounds`` and ``model.patience``, which only boosters use.
        """
        definitions: dict[str, Any] = {field.name: (field.type, field.default) for field in fields(cls) if field.init}
        cls._validate_keys(settings, definitions)
        try:
            validated_settings = create_model(cls.name, **definitions)(**settings)
        except ValidationError as error:
            details = error.errors()[0]
            key = f"model.{cls.name}.{details['loc'][0]}"
            raise InputError(f"{key} is {details['input']!r}. {details['msg']}.") from error
        return cls(**dict(validated_settings))

    def fit(
        self,
        table: pd.DataFrame,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        context: Context = DEFAULT_CONTEXT,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        table : pandas.DataFrame
            The inputs: numeric and categorical columns, which may have missing values.
        y : array-like
            The target, preferably near 1. It is a variance for the gamma objective, and 0 or 1 for the logistic one.
        sample_weight : array-like, optional
            The weight of each row. By default, 1.
        context : Context, optional
            The loss, the seed and the number of threads. The default loss is squared error.

        Returns
        -------
        self
        """
        self.encoding_ = Encoding.from_table(table)
        self.objective_ = context.loss.objective
        self.scaling_ = None
        x = self.encoding_.encode(table)
        if not self.accepts_missing_values:
            self.scaling_ = Scaling.from_matrix(x, self.encoding_.level_counts)
            x = self.scaling_.standardize(x, np.float32)
        try:
            self._fit_matrix(x, np.asarray(y), resolve_sample_weight(sample_weight, len(x)), context)
        except self._get_parameter_errors() as error:
            reason = str(error).strip().splitlines()[0].rstrip(" .")
            raise InputError(f"The model {self.name} cannot be fitted: {reason}. Check its settings.") from error
        return self

    def predict(self, table: pd.DataFrame, context: Context = DEFAULT_CONTEXT) -> np.ndarray:
        """Predict y for each row.

        Parameters
        ----------
        table : pandas.DataFrame
            It must contain the training columns, in any order.
        context : Context, optional
            The number of threads.

        Returns
        -------
        numpy.ndarray
            Forecasts on the scale of y, or probabilities for the logistic objective.
        """
        x = self.encoding_.encode(table)
        if self.scaling_ is None:
            return self._predict_matrix(x, context.threads)
        blocks = map(self.scaling_.standardize, split_into_blocks(x))
        return np.concatenate([self._predict_matrix(block, context.threads) for block in blocks])

    @property
    def _objective(self) -> Objective:
        return OBJECTIVES[self.objective_]

    def _fit_matrix(self, x: np.ndarray, y: np.ndarray, weight: np.ndarray, context: Context) -> None:
        """Fit on `x` of shape (row_count, column_count), with `y` and `weight` of shape (row_count,)."""
        raise NotImplementedError

    def _predict_matrix(self, x: np.ndarray, thread_count: int) -> np.ndarray:
        """Return forecasts of shape (row_count,), for `x` with the same columns as in `_fit_matrix`."""
        raise NotImplementedError

    def _get_parameter_errors(self) -> tuple[type[Exception], ...]:
        """Return the exception classes that the model's library raises for an invalid parameter."""
        return ValueError, TypeError

    @classmethod
    def _validate_keys(cls, keys: Iterable[str], known_keys: Collection[str]) -> None:
        """Raise `InputError` for an unknown key, which most libraries would only warn about."""
        for key in keys:
            if key not in known_keys:
                raise InputError(f"unknown key 'model.{cls.name}.{key}'. {suggest_choice(key, known_keys)}")


def resolve_sample_weight(sample_weight: ArrayLike | None, row_count: int) -> np.ndarray:
    """Convert `sample_weight` to an array, with None meaning 1 for every row."""
    return np.ones(row_count) if sample_weight is None else np.asarray(sample_weight)
