"""Reading, parameterizing and executing notebooks.

Terms:

- parameters cell: the cell tagged ``parameters``, whose variables papermill overrides in a cell that it injects.
- component: a feature, step or model. A notebook registers user-defined ones with ``run.use``.
- replay: executing a saved notebook's cells up to ``run.use`` in this process, to get its components.
"""
