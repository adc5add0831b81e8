study: volatility
name: every-family
data_dir: null
seed: 0
notebooks:
- 02_book_features
- 03_trade_features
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
  patience: null
  inner_share: 0.1
  jitter: 0.6
  tuned: false
  lightgbm:
    num_leaves: auto
    max_depth: 8
    max_bin: 31
    feature_fraction: 0.3
    bagging_fraction: 0.5
    bagging_freq: 10
    bin_construct_sample_cnt: 30000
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
    jitter: 0.9
    alpha: 0.06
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
features: competition
steps:
- real_prices
- relative
- lags
- nearest_times
- nearest_stocks
- market
- peers
- target_norms
- first_guess
clusters:
  k: 7
  keep: 5
folds:
  kind: time_id
  count: 2
  seed: 0
