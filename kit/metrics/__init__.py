"""Loss functions, robust fitting for a loss, and confidence intervals of loss differentials.

- loss: the score of a forecast, such as RMSPE. Lower is better.
- objective: the per-row function that a model minimizes in order to train for a loss.
- loss differential: one forecast's loss minus another's, on the same rows.
- baseline forecast: a simple forecast by which the target is divided, so that models learn a correction.
"""
