"""Recipes, the training path, and the forecaster that it produces.

Terms:

- bucket: the raw rows of one (stock_id, time_id), which are the input window of one forecast.
- origin: the end of the input window. The horizon is the period after it, whose realized volatility is the target.
- step: an object that adds columns to the table of buckets. Shared steps run once, and fold steps in every fit.
- recipe: the features, steps, model and loss. A forecaster is a trained recipe.
- pipeline: fitted fold steps with their model, which is a blend: a weighted mean of one or more members.
- single-asset model: a pipeline that is fitted without the inputs that depend on other stocks.
- invalid row: a bucket in which the data feed froze or had an outage.
- fallback: the forecast for an invalid row, from the stock's earlier data.
- benchmark: a simple forecast from past volatility, against which the model is compared.
- calibration fit: a refit on part of the training rows, whose errors on the rest determine the prediction interval.
"""
