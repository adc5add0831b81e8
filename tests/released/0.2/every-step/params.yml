study: volatility
name: models
data_dir: null
seed: 0
notebooks:
- 05_lgbm_cv
model:
  use:
  - lightgbm
  - goss
  - xgboost
  - catboost
  - forest
  - svm
  - linear
  - mlp
  blend: equal
  rounds: 6
  patience: 2
  inner_share: 0.1
  jitter: 0.4
  tuned: false
  lightgbm:
    learning_rate: auto
    num_leaves: auto
    min_data_in_leaf: auto
    max_depth: 8
    max_bin: 31
    feature_fraction: 0.3
    bagging_fraction: 0.5
    bagging_freq: 10
    extra_trees: true
    bin_construct_sample_cnt: 10000
  goss:
    enable_bundle: false
  xgboost:
    learning_rate: 0.08
    max_depth: 6
    min_child_weight: 200
    colsample_bytree: 0.3
    max_bin: 64
  catboost:
    learning_rate: 0.15
    border_count: 32
    l2_leaf_reg: 30
    depth: 2
  forest:
    min_samples_leaf: 30
    max_features: 0.15
    n_estimators: 3
  svm:
    centres: 5
  linear: {}
  mlp:
    layers:
    - 4
    epochs: 1
  graph: {}
  cnn: {}
  tabnet: {}
scheduler: null
data:
  sources:
  - book
  - trade
  simulate:
    stocks: 21
    buckets: 400
    times: false
    seed: 0
features: competition
steps:
- stock_category
- tau
- time_aggregates
- stock_aggregates
- target_encoding
- cluster_means
- real_prices
- relative
- lags
- nearest_times
- nearest_stocks
- market
- peers
- price_grid
- target_norms
- first_guess
loss: auto
clusters:
  k: 7
  keep: 5
folds:
  kind: time_id
  count: 2
  seed: 0
