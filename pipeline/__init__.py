"""CNN ensembles for small-image competitions: a DVC pipeline, and a scikit-learn classifier."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline.estimator import EnsembleClassifier, load

__all__ = ["EnsembleClassifier", "load"]


def __getattr__(name: str) -> Any:
    """Import the estimator lazily, because importing scikit-learn takes most of a second."""
    if name not in __all__:
        raise AttributeError(f"module 'pipeline' has no attribute {name!r}")
    from pipeline import estimator

    return getattr(estimator, name)
