"""The Kaggle export: one self-contained notebook, built from the kit's modules and the workspace's notebooks.

Terms:

- library: the source files that the notebook embeds.
- listing: the notebook's owner, slug (the last component of its URL) and title on Kaggle.
- dataset: a Kaggle dataset with a finished run's fitted models, for a notebook that only forecasts.
- dry run: a local execution of the export, without access to the installed kit.
- kernel: Kaggle's name for a notebook, as in ``kernel_id``. In a dry run it is the Jupyter process.
"""
