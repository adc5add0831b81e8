"""The HTML report of a run, and its text.

Terms:

- cv: a `CrossValidation`. Its ``oof`` has the out-of-fold ``prediction``, its interval ``low`` to ``high``, the
  ``target`` and the ``fold`` of each (stock_id, time_id).
- benchmark: a simple forecast that the model must beat.
- lead: the loss differential, which is the model's loss minus the best benchmark's.
- step: a fitted transformer that adds columns to the feature table.
- ablation (``cv.ladder``): the score after adding each step in turn.
- member: one model of a blend.
"""
