"""Recipes that train in a fraction of a second, and stub models with known behavior."""

import shutil

import pandas as pd

import kit

SMALL_MODEL_CHANGES = ["model.rounds=15", "model.mlp.networks=1", "model.lightgbm.min_data_in_leaf=20"]
LINEAR_FORECAST_RECIPE = kit.recipe("forecast").replace(model=kit.models.Linear())


def cross_validate_small(recipe_name, data, *changes, kind="auto"):
    return kit.cross_validate(kit.recipe(recipe_name, [*SMALL_MODEL_CHANGES, *changes]), data, kit.Folds(kind, count=2))


class FunctionModel:
    """A model that learns nothing, and predicts `function(table)`."""

    def __init__(self, function):
        self.function = function

    def fit(self, table, y):
        return self

    def predict(self, table):
        return self.function(table)


def copy_with_test_rows(source_directory, output_directory, select_rows):
    """Copy a data directory, keeping the rows of test.csv for which `select_rows(rows)` is true."""
    shutil.copytree(source_directory, output_directory, dirs_exist_ok=True)
    rows = pd.read_csv(source_directory / "test.csv")
    rows[select_rows(rows)].to_csv(output_directory / "test.csv", index=False)
    return output_directory
