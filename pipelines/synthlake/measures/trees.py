"""LightGBM with its default settings, one thread per model."""

import lightgbm
import numpy as np

LARGEST = 1e30  # LightGBM holds outcomes in single precision


def boost(
    features: np.ndarray,
    labelled: np.ndarray,
    outcome: np.ndarray,
    classes: int,
    weights: np.ndarray | None = None,
) -> lightgbm.Booster:
    """`classes` is 0 for a regression."""
    objective = "regression" if not classes else "binary" if classes == 2 else "multiclass"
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
    for _ in range(100 if any(map(data.feature_num_bin, range(len(labelled)))) else 0):
        model.update()
    return model


def predict(model: lightgbm.Booster, features: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    return np.asarray(model.predict(_known(features, labelled), num_threads=1))


def shares(model: lightgbm.Booster, features: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """Rows × classes, for two classes as well."""
    found = predict(model, features, labelled)
    return np.column_stack([1 - found, found]) if found.ndim == 1 else found


def _known(features: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    return np.where(labelled & (features < 0), np.nan, features)
