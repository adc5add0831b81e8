"""Simulated markets for demos, tests and benchmarks.

- efficient price: the unobserved random walk around which quotes are placed.
- tick: as a unit of price, the minimum increment `TICK_SIZE`. Otherwise one quote or trade.
"""
