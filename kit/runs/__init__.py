"""Runs of a params file: settings, workspaces, notebook execution, run directories, tuning and exports.

Terms:

- params: the validated settings of a run, from a YAML file.
- study: a forecasting task with its own params schema and notebooks, either volatility or dividends.
- workspace: a directory with ``notebooks/`` and ``params/``.
- recipe: the features, steps, model, loss and seed to train.
- bucket: the raw rows of one (stock_id, time_id).
- step: a fitted transformer that adds columns to the feature table.
- component: a feature, step or model.
- oof: out-of-fold forecasts, each from a model that was not trained on its row.
- notice: a sentence with a caveat about the scores, such as that the data is simulated.
- publish: to move complete results from the staging directory to the run directory.
"""
