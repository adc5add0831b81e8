"""The random forest."""

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from kit.models import Forest
from tests.models.tables import SIGNAL, TABLE


def test_predict_matches_scikit_learn():
    table = TABLE[["b: [x]", "noise"]]
    params = {"n_estimators": 5, "min_samples_leaf": 5, "max_features": 1.0, "max_samples": 500, "random_state": 0}

    forest = Forest(params).fit(table, SIGNAL)

    x = forest.scaling_.standardize(table.to_numpy(np.float32), np.float32)
    expected = RandomForestRegressor(**params).fit(x, SIGNAL, sample_weight=np.ones(len(x))).predict(x)
    np.testing.assert_allclose(forest.predict(table), expected, atol=1e-12)
