"""Multivariate adaptive regression splines as a scikit-learn regressor."""

import numpy as np
from sklearn.utils.validation import check_is_fitted

from convexsvm._base.arrays import Floats
from convexsvm._base.inputs import as_count, as_number
from convexsvm._base.table import Table
from convexsvm._discriminants.splines.basis_regressor import BasisRegressor
from convexsvm._discriminants.splines.mars_search import Factor, evaluate, fit_mars
from convexsvm._discriminants.splines.regression_rows import BasisFit, RegressionRows

# Pruning takes time as the fourth power of the number of terms.
_MOST_TERMS = 1001
# The default allows a pair for each feature, within these bounds. The lower one is R's.
_DEFAULT_TERMS = (21, 201)
# The search keeps about 20 bytes for each value that `_check_settings` counts.
_MOST_VALUES = 250_000_000


class MARS(BasisRegressor):
    """Multivariate adaptive regression splines (Friedman 1991; ESL 9.4), for one or many responses.

    The forward pass adds the pair of terms B·(x − t)₊ and B·(t − x)₊, or the line B·x, that lowers
    the residual sum of squares most, where B is 1 or a term found earlier. The backward pass
    removes terms one at a time and keeps the model of lowest ::

        GCV = (RSS/N) / (1 − (1 + terms·(1 + cost/2))/N)²

    The knots tried and the limits on a step are those of R's `mda::mars`.

    Parameters
    ----------
    degree : int, default=1
        The most features in one term. 1 gives an additive model.
    max_terms : int, default=None
        The size of the forward pass, from 3 to 1,001. It counts the intercept and two terms for
        each step, as R's `nk` does. By default 2·features + 1, but at least 21 and at most 201.
    cost : float, default=None
        What GCV charges for a knot, ≥ 0. By default 2 at degree 1, and otherwise 3.

    Attributes
    ----------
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

    def __init__(
        self, degree: int = 1, max_terms: int | None = None, *, cost: float | None = None
    ) -> None:
        self.degree = degree
        self.max_terms = max_terms
        self.cost = cost

    def terms(self) -> Table:
        """The chosen terms, in the order of the columns of `basis(X)`.

        Returns
        -------
        Table
            `term` is the formula, in a data frame's column names and with h(u) = max(u, 0). `coef`
            is its coefficient. With several responses those are `coef_0`, `coef_1` and so on.
        """
        check_is_fitted(self)
        names = self._feature_names()
        formulas = [" * ".join(_formula(factor, names) for factor in term) for term in self._terms]
        if self.coef_.ndim == 1:
            coefs = {"coef": self.coef_}
        else:
            coefs = {f"coef_{response}": coef for response, coef in enumerate(self.coef_)}
        intercepts = ", ".join(f"{value:.4g}" for value in np.atleast_1d(self.intercept_))
        return Table(
            {"term": np.array(formulas, dtype=str), **coefs},
            dict.fromkeys(coefs, ".4g"),
            [f"Intercept {intercepts}. h(u) = max(u, 0)."],
        )

    def _settings(self, n_features: int) -> tuple[int, int, float]:
        degree = as_count(self.degree, "degree")
        default_terms = int(np.clip(2 * n_features + 1, *_DEFAULT_TERMS))
        max_terms = default_terms if self.max_terms is None else self.max_terms
        max_terms = as_count(max_terms, "max_terms", at_least=3)
        if max_terms > _MOST_TERMS:
            raise ValueError(f"max_terms must be at most {_MOST_TERMS}, but is {max_terms}.")
        default_cost = 2.0 if degree == 1 else 3.0
        cost = as_number(default_cost if self.cost is None else self.cost, "cost", at_least=0)
        return degree, max_terms, cost

    def _check_settings(self, n_rows: int, n_features: int, n_responses: int) -> None:
        degree, max_terms, _ = self._settings(n_features)
        # A parent covers half of the rows on average, and has a knot at every third row or fewer.
        parents = 1 if degree == 1 else max_terms
        per_feature = 4 + (parents + n_responses) // 4
        values = n_rows * (n_features * per_feature + 2 * (max_terms + n_responses))
        if values > _MOST_VALUES:
            raise ValueError(
                f"At degree {degree} with max_terms={max_terms}, {n_features:,} features and "
                f"{n_responses:,} responses, MARS takes at most "
                f"{n_rows * _MOST_VALUES // values:,} rows, but X has {n_rows:,}. "
                "Use fewer rows or features, or lower degree or max_terms."
            )

    def _choose(self, rows: RegressionRows) -> BasisFit:
        fit = fit_mars(rows, *self._settings(len(rows.columns)))
        self._terms = fit.terms
        return fit

    def _expand(self, X: Floats) -> Floats:
        return evaluate(self._terms, X)

    def _penalty(self) -> None:
        return None


def _formula(factor: Factor, names: list[str]) -> str:
    feature, knot, sign, hinged = factor
    name = names[feature]
    # Ten digits tell apart knots with a large offset, such as times in seconds.
    if sign < 0:
        inner = f"{knot + 0.0:.10g} - {name}"
    elif knot == 0:
        return f"h({name})" if hinged else name
    else:
        inner = f"{name} {'-' if knot > 0 else '+'} {abs(knot):.10g}"
    return f"h({inner})" if hinged else f"({inner})"
