"""Reads, simulates and imports data directories.

- bucket: the rows of one (stock_id, time_id). They cover its input window, of ``window`` seconds.
- target: the realized volatility, ``sqrt(sum(r**2))`` of log returns ``r``, in the next ``horizon`` seconds.
- split: "train" or "test".
- source: "book" (quotes), "trade" or "extra" (precomputed columns).
- partition: one stock's Parquet files of one source and split.
- WAP: the weighted average price, ``(bid * ask_size + ask * bid_size) / (bid_size + ask_size)``.
"""
