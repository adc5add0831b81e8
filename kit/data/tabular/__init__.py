"""CSV files, Parquet files and DataFrames as typed tables in DuckDB.

- cell: one field of an input row or, as a parameter, the SQL expression for it.
- ragged row: a row whose field count differs from the header's.
- fault: the code that says why a loaded row is skipped or invalid. It is NULL for a valid row.
"""
