"""The inputs that third-party estimators receive."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kit.models.adapter import EstimatorAdapter
from tests.models.tables import TABLE, TARGET

NUMERIC_TABLE = TABLE.drop(columns="kind")


class StatelessTransformer(TransformerMixin, BaseEstimator):
    def __init__(self, function):
        self.function = function

    def fit(self, x, y=None):
        return self

    def transform(self, x):
        return self.function(x)


def fit_adapter(transformers):
    pipeline = make_pipeline(*transformers, Ridge())
    return EstimatorAdapter(pipeline).fit(NUMERIC_TABLE, TARGET, np.ones(len(TARGET)))


@pytest.mark.parametrize(
    "transformers",
    [
        pytest.param([SimpleImputer(strategy="constant", fill_value=3)], id="simple"),
        pytest.param([KNNImputer()], id="knn"),
        pytest.param([IterativeImputer()], id="iterative"),
        pytest.param([StatelessTransformer(lambda table: table.fillna(3))], id="user-defined for tables"),
        pytest.param(
            [StandardScaler(), StatelessTransformer(lambda x: np.nan_to_num(x[:, :], nan=3))],
            id="user-defined for arrays",
        ),
    ],
)
def test_pipeline_with_imputer_receives_missing_values(transformers):
    expected = make_pipeline(*transformers, Ridge()).fit(NUMERIC_TABLE, TARGET).predict(NUMERIC_TABLE)

    adapter = fit_adapter(transformers)

    assert adapter.medians_ is None
    np.testing.assert_allclose(adapter.predict(NUMERIC_TABLE), expected, atol=1e-4)


@pytest.mark.parametrize(
    "transformer",
    [
        pytest.param(StandardScaler(), id="scaler"),
        pytest.param(StatelessTransformer(lambda x: x), id="keeps NaN"),
        pytest.param(StatelessTransformer(lambda x: x > 0), id="changes observed values"),
        pytest.param(StatelessTransformer(np.asarray_chkfinite), id="rejects NaN"),
    ],
)
def test_pipeline_without_imputer_receives_medians(transformer):
    adapter = fit_adapter([transformer])

    np.testing.assert_allclose(adapter.medians_, NUMERIC_TABLE.median(), atol=1e-6)
