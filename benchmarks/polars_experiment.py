"""An efficient implementation of the published solution: its 245 columns in Polars, and then its LightGBM.

It reads the data files, and writes a submission and the out-of-fold RMSPE. It takes only the model's settings from
the kit. Usage: ``python -m benchmarks.polars_experiment DATA_DIRECTORY SUBMISSION_PATH``.
"""

import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import lightgbm as lgb
import numpy as np
import polars as pl
import yaml
from polars import col
from sklearn.cluster import KMeans
from sklearn.model_selection import GroupKFold

from benchmarks.polars_features import compute_stock_columns

FOLD_COUNT = 5
CLUSTER_COUNT = 7
USED_CLUSTER_COUNT = 5
KEY_COLUMNS = ["stock_id", "time_id"]
WINDOW_SUFFIXES = ["", "_last400", "_last300", "_last200"]
RV_COLUMNS = [
    f"{series}_return_rv{suffix}" for series in ("book_wap1", "book_wap2", "trade_price") for suffix in WINDOW_SUFFIXES
]
CLUSTER_MEAN_COLUMNS = [
    "book_wap1_return_rv",
    "trade_size_sum",
    "trade_orders_sum",
    "tau_1",
    "book_depth_sum",
    "book_spread1_sum",
    "book_bid_gap_sum",
    "book_ask_gap_sum",
    "book_gap_difference_sum",
    "book_imbalance_sum",
]


def find_largest_clusters(train: pl.DataFrame) -> list[list[int]]:
    """Cluster the stocks by the correlations of their targets, and return the stock_ids of the largest clusters."""
    targets = train.pivot("stock_id", index="time_id", values="target").drop("time_id").to_pandas()
    labels = KMeans(CLUSTER_COUNT, random_state=0).fit_predict(targets.corr())
    largest_labels = np.argsort(-np.bincount(labels))[:USED_CLUSTER_COUNT]
    return [targets.columns[labels == label].astype(int).tolist() for label in largest_labels]


def build_inputs(data_directory: Path, split: str, keys: pl.DataFrame, clusters: list[list[int]]) -> np.ndarray:
    """Build the model's inputs for the rows of `keys`. The first column is stock_id."""
    compute_stock = partial(compute_stock_columns, data_directory, split=split)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        features = pl.concat(pool.map(compute_stock, keys["stock_id"].unique()))
    features = features.with_columns(col(KEY_COLUMNS).cast(pl.Int64))
    table = keys.select(KEY_COLUMNS).join(features, KEY_COLUMNS, "left", maintain_order="left")

    aggregates = [
        getattr(col(name), stat)().over(key).alias(f"{name}_{stat}_by_{key}")
        for key, name, stat in itertools.product(KEY_COLUMNS, RV_COLUMNS, ["mean", "std", "max", "min"])
    ]
    trade_taus = [(1 / col(f"trade_seconds_count{suffix}")).sqrt().alias(f"tau{suffix}") for suffix in WINDOW_SUFFIXES]
    order_taus = [
        (fraction / col("trade_orders_sum")).sqrt().alias(f"tau_{fraction}") for fraction in (1, 0.66, 0.5, 0.33)
    ]
    table = table.with_columns(aggregates + trade_taus + order_taus)

    tau_change = (col("tau_0.33") - col("tau_1")).alias("tau_change")
    cluster_means = [
        col(name).filter(col("stock_id").is_in(stock_ids)).mean().over("time_id").alias(f"{name}_in_{cluster_index}")
        for cluster_index, stock_ids in enumerate(clusters)
        for name in CLUSTER_MEAN_COLUMNS
    ]
    return table.with_columns(tau_change, *cluster_means).drop("time_id").cast(pl.Float32).to_numpy(order="c")


def run_experiment(data_directory: Path, submission_path: Path) -> float:
    """Cross-validate on whole time_ids, write the folds' mean test forecast, and return the out-of-fold RMSPE.

    As in the published solution, each fold stops early on its own validation rows.
    """
    model_params = yaml.safe_load(Path("params/clusters.yml").read_text())["model"]
    settings = model_params["lightgbm"] | {"objective": "l2", "force_col_wise": True, "verbosity": -1}
    train = pl.read_csv(data_directory / "train.csv")
    test = pl.read_csv(data_directory / "test.csv")
    clusters = find_largest_clusters(train)
    x_train = build_inputs(data_directory, "train", train, clusters)
    x_test = build_inputs(data_directory, "test", test, clusters)
    y = train["target"].to_numpy()

    dataset = lgb.Dataset(x_train, y, weight=y**-2, categorical_feature=[0], params=settings)  # binned only once
    out_of_fold_forecast = np.empty(len(y))
    test_forecast = np.zeros(len(test))
    for train_rows, validation_rows in GroupKFold(FOLD_COUNT).split(x_train, groups=train["time_id"]):
        booster = lgb.train(
            settings,
            dataset.subset(train_rows),
            num_boost_round=model_params["rounds"],
            valid_sets=[dataset.subset(validation_rows)],
            callbacks=[lgb.early_stopping(model_params["patience"], verbose=False)],
        )
        out_of_fold_forecast[validation_rows] = booster.predict(x_train[validation_rows])
        test_forecast += booster.predict(x_test) / FOLD_COUNT
    test.select("row_id", target=test_forecast).write_csv(submission_path)
    return float(np.sqrt(np.mean((out_of_fold_forecast / y - 1) ** 2)))


def main() -> None:
    """Run the experiment, and write its RMSPE next to the submission, with the suffix ``.score``."""
    data_directory, submission_path = map(Path, sys.argv[1:])
    rmspe = run_experiment(data_directory, submission_path)
    submission_path.with_suffix(".score").write_text(str(rmspe))


if __name__ == "__main__":
    main()
