"""Additive smoothing splines with automatic selection (BRUTO) as a scikit-learn regressor."""

import numpy as np
from sklearn.utils.validation import check_is_fitted

from convexsvm._base.arrays import Floats
from convexsvm._base.inputs import as_count, as_number
from convexsvm._base.table import Table
from convexsvm._discriminants.splines.basis_regressor import BasisRegressor
from convexsvm._discriminants.splines.bruto import MOST_COLUMNS, fit_bruto
from convexsvm._discriminants.splines.regression_rows import BasisFit, RegressionRows
from convexsvm._discriminants.splines.spline_smoother import natural_splines

# Setting up a feature takes time as the cube of its knots.
_MOST_KNOTS = 200
# Every feature's splines are held at every row: 2 GB.
_MOST_VALUES = 250_000_000
# Each feature also holds tables that take as much memory as this many rows.
_ROWS_OF_TABLES = 400


class AdditiveSplines(BasisRegressor):
    """An additive model in which each feature is left out, linear or a cubic smoothing spline.

    This is BRUTO (Hastie, Tibshirani and Buja 1994). The fit minimises RSS + Σ λⱼ∫fⱼ″². The forms
    and the λⱼ, which all responses share, come from a descent on ::

        GCV = (RSS/N) / (1 − (1 + cost·Σ dfⱼ)/N)²

    Beyond the training data each fⱼ is straight.

    Parameters
    ----------
    cost : float, default=2.0
        What GCV charges for a degree of freedom, ≥ 1. More gives fewer, smoother terms.
    max_knots : int, default=20
        The most knots of one feature, from 2 to 200, evenly spaced among its distinct values. A
        feature can use one degree of freedom less than this, so raise it if `df_` comes near.

    Attributes
    ----------
    df_ : array of shape (features,)
        Each feature's degrees of freedom: 0 if left out, 1 if linear, and more if smooth.
    coef_ : array of shape (terms,) or (responses, terms)
        The coefficients of the columns of `basis(X)`.
    intercept_ : float or array of shape (responses,)
        The constant term.
    gcv_ : float
        The GCV of the chosen model, summed over the responses.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : array of shape (features,)
        Their names, if `X` was a data frame whose column names are all text.
    """

    def __init__(self, *, cost: float = 2.0, max_knots: int = 20) -> None:
        self.cost = cost
        self.max_knots = max_knots

    def terms(self) -> Table:
        """The chosen features.

        Returns
        -------
        Table
            A row for each: the `feature`, its `form` ("linear" or "smooth") and its `df`. Its
            columns of the basis are `basis(X)[:, start:stop]`.
        """
        check_is_fitted(self)
        chosen = [feature for feature, _, _ in self._splines]
        widths = np.array([values.shape[1] for _, _, values in self._splines], dtype=int)
        return Table(
            {
                "feature": np.array(self._feature_names())[chosen],
                "form": np.where(widths == 1, "linear", "smooth"),
                "df": self.df_[chosen],
                "start": np.cumsum(widths) - widths,
                "stop": np.cumsum(widths),
            },
            {"df": ".2f"},
            [f"Left out: {self.n_features_in_ - len(chosen)} of {self.n_features_in_} features."],
        )

    def _settings(self) -> tuple[float, int]:
        max_knots = as_count(self.max_knots, "max_knots", at_least=2)
        if max_knots > _MOST_KNOTS:
            raise ValueError(f"max_knots must be at most {_MOST_KNOTS}, but is {max_knots}.")
        return as_number(self.cost, "cost", at_least=1), max_knots

    def _check_settings(self, n_rows: int, n_features: int, n_responses: int) -> None:
        knots = min(self._settings()[1], n_rows)
        values = (n_rows + _ROWS_OF_TABLES) * (n_features * knots + n_responses)
        # A chosen feature costs a degree of freedom, so fewer are chosen than there are rows.
        columns = min(n_features, n_rows) * (knots - 1)
        if values > _MOST_VALUES or columns > MOST_COLUMNS:
            raise ValueError(
                f"{n_rows:,} rows and {n_features:,} features with {knots} knots need {values:,} "
                f"values and up to {columns:,} terms, but AdditiveSplines takes at most "
                f"{_MOST_VALUES:,} and {MOST_COLUMNS:,}. Use fewer rows or features, or lower "
                "max_knots."
            )

    def _choose(self, rows: RegressionRows) -> BasisFit:
        fit = fit_bruto(rows, *self._settings())
        self._splines, self._penalties = fit.splines, fit.penalties
        self.df_ = np.zeros(self.n_features_in_)
        self.df_[[feature for feature, _, _ in fit.splines]] = fit.df
        return fit

    def _expand(self, X: Floats) -> Floats:
        blocks = (natural_splines(knots, values, X[:, j]) for j, knots, values in self._splines)
        return np.hstack([np.empty((len(X), 0)), *blocks])

    def _penalty(self) -> Floats:
        return np.diag(self._penalties)
