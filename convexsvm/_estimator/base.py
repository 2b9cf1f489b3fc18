"""What every estimator shares: a fit that is all or nothing, warnings, and the pickle format."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import BaseEstimator

from convexsvm._base.storage import FORMAT_VERSION, opened

# The packages whose frames stand between the user's line and a fit in a pipeline or a search.
_GO_BETWEENS = ("convexsvm", "sklearn", "joblib")


class Estimator(BaseEstimator):
    """A fitted attribute, public or private, holds only arrays, plain values and public types."""

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Around `fit`: after an error or Ctrl-C the estimator is as it was before."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    # Without scikit-learn's own version stamp, which would warn after each of its upgrades.
    def __getstate__(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **vars(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(opened(state, self))


def warn_the_user(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line, however deep in a pipeline or a search the estimator is."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in _GO_BETWEENS:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
