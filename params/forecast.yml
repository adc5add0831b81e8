# The recommended recipe. It has no look-ahead, and scales its models to the size of the data.
name: forecast
features: forecast
steps: [relative, lags, market, peers, price_grid, first_guess]
model:
  use: [lightgbm, mlp]
  blend: sized
  rounds: 75
  jitter: 0.4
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
