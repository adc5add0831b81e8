# Which companies will make a high stock dividend next year? Without --data, the panel is simulated.
# XGBoost and CatBoost come with the `models` extra. docs/dividends.md explains every key.
study: dividends
name: dividends
model:
  use: [linear, forest, svm, xgboost, lightgbm, catboost]
  rounds: 300
  forest: {n_estimators: 100, max_features: 0.2}
  svm: {centres: 300}
  xgboost: {learning_rate: 0.02, subsample: 0.7, colsample_bytree: 0.3, min_child_weight: 10, max_bin: 64}
  lightgbm:
    data_sample_strategy: goss
    top_rate: 0.3
    other_rate: 0.3
    learning_rate: 0.025
    min_data_in_leaf: 40
    feature_fraction: 0.4
    extra_trees: true
    lambda_l2: 10
  catboost: {learning_rate: 0.03, border_count: 32, l2_leaf_reg: 10, one_hot_max_size: 32}
# Hyperparameter grids. Each year uses the values that scored best on the earlier years.
tune:
  linear: {alpha: [10, 100, 1000]}
  forest: {min_samples_leaf: [10, 25]}
  svm: {c: [0.1, 1], gamma: [0.005, 0.02]}
  xgboost: {max_depth: [3, 5]}
  lightgbm: {num_leaves: [8, 16]}
  catboost: {depth: [4, 6]}
