"""The dividend study: a forecast of which listed companies will make a high stock dividend next year.

The study uses the kit's runner and models. Its terms:

- high stock dividend: a distribution of at least 5 new shares per 10 held. ``paid`` is 1 in a year with one.
- panel: the joined tables, with one row for each company and year.
- factor: a predictor column.
- role: a key under ``columns`` in the params, whose value is a column's name in the files.
- concept tags: investment-topic labels of a company, such as "state-owned".
- filter: the first stage of factor selection, by missing fraction and correlation. An L1 linear SVM is the second.
- setting: one combination of a model's tuned hyperparameters, such as ``c=1, gamma=0.01``.
- fusion: the ensemble, a weighted mean of the models' scores.
- oof: the out-of-sample forecasts of the validation years, with their labels.
"""
