study: volatility
name: published
data_dir: null
seed: 0
notebooks:
- 02_book_features
- 03_trade_features
- 05_lgbm_cv
model:
  use:
  - lightgbm
  - xgboost
  - catboost
  - linear
  blend: equal
  rounds: 6
  patience: 3
  inner_share: 0.1
  jitter: 0.0
  tuned: false
  lightgbm:
    min_data_in_leaf: 3
    min_data_in_bin: 1
    learning_rate: 0.3
    extra_trees: false
    min_data_per_group: 2
  goss: {}
  xgboost:
    max_depth: 2
    min_child_weight: 1
    learning_rate: 0.3
  catboost:
    depth: 2
    border_count: 8
  forest:
    n_estimators: 3
    min_samples_leaf: 3
  svm:
    centres: 5
  linear: {}
  mlp:
    layers:
    - 3
    networks: 2
scheduler: null
data:
  sources:
  - book
  - trade
  simulate:
    stocks: 4
    buckets: 18
    times: true
    seed: 5
features: clusters
steps:
- stock_aggregates
- stock_category
- tau
- time_aggregates
- cluster_means
- target_encoding
clusters:
  k: 2
  keep: 2
folds:
  kind: time_id
  count: 2
  seed: 0
