"""The built-in models. Each is a scikit-learn estimator that takes a table indexed by (stock_id, time_id).

Terms:

- blend: a weighted mean of models, which are its members.
- booster: a model of gradient-boosted trees.
- loss: the metric by which a recipe is scored, such as RMSPE or QLIKE.
- objective: what a model minimizes to that end: weighted squared error, gamma deviance or logistic loss.
- raw score: a model's output before the objective's inverse link, such as ``exp``, makes it a forecast.
- market column: an input that describes all stocks of a time_id. Jitter is the noise added to it in training.
- early-stopping set: training time_ids that are held out to choose boosting rounds and blend weights.
- benchmark: a simple forecast from past volatility, against which a model is compared.
"""

from kit.models.base import Model
from kit.models.catboost import CatBoost
from kit.models.ensemble import Blend
from kit.models.forest import Forest
from kit.models.lightgbm import GOSS, LightGBM
from kit.models.linear import Linear
from kit.models.mlp import MLP
from kit.models.networks.cnn import CNN
from kit.models.networks.graph import Graph
from kit.models.networks.tabnet import TabNet
from kit.models.svm import SVM
from kit.models.xgboost import XGBoost
from kit.steps.baseline import FirstGuess

# The built-in models by their name in a params file.
MODEL_CLASSES: dict[str, type[Model]] = {
    model_class.name: model_class
    for model_class in (LightGBM, GOSS, XGBoost, CatBoost, Forest, SVM, Linear, MLP, Graph, CNN, TabNet)
}

__all__ = [
    "CNN",
    "GOSS",
    "MLP",
    "SVM",
    "Blend",
    "CatBoost",
    "FirstGuess",
    "Forest",
    "Graph",
    "LightGBM",
    "Linear",
    "TabNet",
    "XGBoost",
]
