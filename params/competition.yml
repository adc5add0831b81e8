# The competition's winning method. It reads later buckets, so its score does not estimate live performance.
# To validate in the time order recovered from prices, add: --set folds.kind=recovered
# To add networks, which need PyTorch: --set 'model.use=[lightgbm,graph,tabnet]'
extends: forecast.yml
name: competition
notebooks: [01_eda, 02_book_features, 03_trade_features, 04_clustering, 05_lgbm_cv, 06_look_ahead]
features: competition
steps: [real_prices, relative, lags, nearest_times, market, peers, price_grid, first_guess]
model:
  rounds: 150
  jitter: 0.6
  mlp: {epochs: 6, jitter: 0.9}
  graph: {networks: 3}
  tabnet: {networks: 4}
