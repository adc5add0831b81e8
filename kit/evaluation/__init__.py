"""Cross-validation, and diagnostics of its result.

Terms:

- fold: one split of the training data into rows to fit on and validation rows.
- oof: the out-of-fold forecasts, which each fold makes for its validation rows. `CrossValidation` lists the columns.
- step: an object that adds columns to the table of buckets, which has a row for each (stock_id, time_id).
- ablation: the scores of a sequence of stages, from past volatility through one more step each to the full model.
- baseline: the forecast of the step `FirstGuess`, of which the model forecasts a multiple.
- benchmark: a simple forecast from past volatility, against which the model is compared.
"""
