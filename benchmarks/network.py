"""The network on the digits table, beside scikit-learn's with the same layers."""

import warnings

import numpy as np
from measure import best_time
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ogive

warnings.simplefilter("ignore")


def peer(hidden, seed, **settings):
    network = MLPClassifier(hidden, random_state=seed, **settings)
    return make_pipeline(StandardScaler(), network)


def trial(model, seed):
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=seed)
    seconds, _ = best_time(lambda: model.fit(X, y), repeats=2)
    return seconds, log_loss(y_test, model.predict_proba(X_test))


CONTENDERS = {
    "ogive": lambda hidden, seed: ogive.NeuralNetwork(hidden, random_state=seed),
    "MLPClassifier, sigmoid": lambda *both: peer(*both, activation="logistic"),
    "MLPClassifier, defaults": peer,
    "MLPClassifier, sigmoid, lbfgs": lambda *both: peer(
        *both, activation="logistic", solver="lbfgs"
    ),
}
for hidden in [(16,), (32,), (32, 16)]:
    for name, build in CONTENDERS.items():
        seconds, loss = np.mean([trial(build(hidden, seed), seed) for seed in range(3)], axis=0)
        print(f"{hidden!s:9} {name:30} {seconds:.2f} s, held-out log-loss {loss:.4f}", flush=True)
