"""Per-bucket features: their definitions, the built-in catalogue, and the engine that computes them.

- bucket: the rows of one (stock_id, time_id). Its duration in seconds is ``window`` in the public API.
- source: a kind of input file, such as "book" (order book snapshots) or "trade".
- series: the result of a feature's formula, with one value per row.
- trailing window: the last seconds of a bucket, or all of it. A statistic reduces a series over each.
- RV: realized volatility, ``sqrt(sum(x**2))`` of the log returns ``x``. ``past_rv`` is that of a whole bucket.
- split: "train" or "test".
"""
