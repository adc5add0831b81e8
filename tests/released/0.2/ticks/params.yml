study: volatility
name: forecast
data_dir: null
seed: 0
notebooks:
- 05_lgbm_cv
model:
  use:
  - lightgbm
  - mlp
  blend: sized
  rounds: 6
  patience: null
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
  goss: {}
  xgboost: {}
  catboost:
    depth: 2
  forest:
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
features: forecast
steps:
- relative
- lags
- market
- peers
- price_grid
- first_guess
loss: auto
clusters:
  k: 7
  keep: 5
folds:
  kind: auto
  count: 2
  seed: 0
