"""The error of a classifier of handwritten digits."""

import warnings
from typing import Any

from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import SVC

IMAGES, LABELS = load_digits(return_X_y=True)
TRAIN_INDICES, TEST_INDICES = train_test_split(range(len(LABELS)), train_size=500, stratify=LABELS, random_state=0)
SCALERS = {"none": None, "standard": StandardScaler(), "unit length": Normalizer()}


def compute_error_rate(design: dict[str, Any]) -> float:
    """Return the misclassification rate on the test set. A training set of 500 images keeps the example fast."""
    model = make_pipeline(
        SCALERS[design["scaling"]],
        PCA(design["components"], svd_solver="covariance_eigh"),
        SVC(
            kernel=design["kernel"], degree=design.get("degree", 3), C=design["C"], gamma=design["gamma"], max_iter=1000
        ),
    )
    # Some settings never converge. Those are scored at the last iteration.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(IMAGES[TRAIN_INDICES], LABELS[TRAIN_INDICES])
    return float(1 - model.score(IMAGES[TEST_INDICES], LABELS[TEST_INDICES]))
