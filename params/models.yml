# Every model family on forecast.yml's inputs, and their blend. Needs: pip install -e '.[models]'
extends: forecast.yml
name: models
notebooks: [01_eda, 02_book_features, 03_trade_features, 04_clustering, 05_lgbm_cv, 07_model_comparison]
model:
  use: [lightgbm, goss, xgboost, catboost, forest, svm, linear, mlp]
  blend: learnt
  rounds: 150
  goss: {enable_bundle: false}
  xgboost: {learning_rate: 0.08, max_depth: 6, min_child_weight: 200, colsample_bytree: 0.3, max_bin: 64}
  catboost: {learning_rate: 0.15, depth: 7, border_count: 32, l2_leaf_reg: 30}
  forest: {n_estimators: 60, min_samples_leaf: 30, max_features: 0.15}
