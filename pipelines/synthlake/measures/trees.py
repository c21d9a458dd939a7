"""LightGBM with its default settings, one thread per model."""

import lightgbm
import numpy as np

LARGEST = 1e30  # LightGBM holds outcomes in single precision
ROUNDS = 100  # its default


def boost(
    features: np.ndarray,
    labelled: np.ndarray,
    outcome: np.ndarray,
    classes: int,
    weights: np.ndarray | None = None,
) -> lightgbm.Booster:
    """Fit gradient-boosted trees to an outcome of this many `classes`, or 0 for a number.

    `labelled` says which columns of `features` are categorical.
    """
    objective = {0: "regression", 2: "binary"}.get(classes, "multiclass")
    settings = {"objective": objective, "seed": 0, "num_threads": 1, "verbose": -1}
    if classes > 2:
        # With the default of next to no curvature per leaf, rare classes make the fit diverge.
        settings |= {"num_class": classes, "min_sum_hessian_in_leaf": 1}
    data = lightgbm.Dataset(
        _known(features, labelled),
        np.clip(outcome, -LARGEST, LARGEST) if not classes else outcome,
        weight=weights,
        categorical_feature=np.flatnonzero(labelled).tolist(),
        params=settings,
    )
    # MLflow's autologging patches lightgbm.train, and would save a model of real rows.
    model = lightgbm.Booster(settings, data)
    can_split = any(map(data.feature_num_bin, range(len(labelled))))
    for _ in range(ROUNDS if can_split else 0):
        model.update()
    return model


def predict(model: lightgbm.Booster, features: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """Each row's number, its probability of class 1 of two, or its probability of every class."""
    return np.asarray(model.predict(_known(features, labelled), num_threads=1))


def shares(model: lightgbm.Booster, features: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """Rows × classes of probabilities, for two classes as well."""
    found = predict(model, features, labelled)
    return np.column_stack([1 - found, found]) if found.ndim == 1 else found


def _known(features: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """The features, with an unknown label as a missing one."""
    return np.where(labelled & (features < 0), np.nan, features)
