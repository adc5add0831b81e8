"""Compiles features into one program per source, and runs it over each stock's rows.

- trace: the operations that formulas perform on symbolic arrays.
- program: a trace's instructions, after register allocation.
- register: a scratch array with one float64 per row.

`kit.features` defines bucket, source, series and trailing window.
"""
