"""The answer to a changed model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from convexsvm._base.arrays import Floats, Labels, Matrix
from convexsvm._base.inputs import as_new_rows
from convexsvm._kernels.formulas import Kernel
from convexsvm._machines.problems.solutions import expanded
from convexsvm._results.solution import Solution


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelSolution(Solution):
    """The answer to a `Formulation` that was changed.

    Attributes
    ----------
    objective : float
        The value of the model's objective.
    variables : dict
        The value of each variable, under its key in the model or its CVXPY name.
    multipliers : dict
        The multiplier of each constraint, by name: the rate at which the objective improves as an
        inequality is relaxed, or as the right side of an equality rises.
    coef : ndarray of shape (features,) or None
        β for the linear kernel, otherwise None.
    dual_coef : ndarray of shape (rows,) or None
        For any other kernel, the weights in f(x) = Σᵢ dual_coef[i]·K(x, xᵢ) + intercept. If the
        model read f at rows that are not in X, each adds an entry at the end.
    intercept : float or None
        The constant b. It is None if the model defines no function f to predict with.
    kernel : kernel or None
        The problem's kernel K. None for a `PenalizedASR`.
    classes : ndarray
        The problem's labels, of which the second is +1. Empty for a regression.
    status : str
        "optimal", "stationary", "iteration_limit", "time_limit", "stalled" or "precision_limit".
    certificate : Certificate
        What was measured on this answer, and what that proves.
    method : str
        The form of the model.
    stages : tuple of Stage
        The work that it took, in order.
    """

    objective: float
    variables: dict[str, Any]
    multipliers: dict[str, Any]
    coef: Floats | None
    dual_coef: Floats | None
    intercept: float | None
    kernel: Kernel | None
    _x: Floats  # every variable of the program, those that CVXPY added among them
    _z: Floats  # and every multiplier
    _fitted: Floats  # f on the rows of positive weight, or one NaN if there is no f
    _n_features: int
    _support_vectors: Matrix | None
    _zero_within: float | None  # for one class, the rounding error of f
    _why_no_function: str

    def _set(self, **values: Any) -> None:
        for name in ("variables", "multipliers"):
            for value in values.get(name, {}).values():
                if isinstance(value, np.ndarray):
                    value.setflags(write=False)
        super()._set(**values)

    def decision_function(self, X: Any) -> Floats:
        """The value of f on new rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (new rows, features)
            With `Precomputed`, the kernel's values against all training rows.

        Returns
        -------
        ndarray of shape (new rows,)
            f(x). For a classifier it is positive for `classes[1]`.

        Raises
        ------
        ValueError
            If the model defines no function f.
        """
        if self.intercept is None or self.kernel is None:
            raise ValueError(self._why_no_function)
        rows = as_new_rows(X, self._n_features, self._column_names)
        values = np.full(rows.shape[0], self.intercept)
        if self.coef is not None:
            values += rows @ self.coef
        elif self.dual_coef is not None:
            values += expanded(self.kernel, rows, self._support_vectors, self.dual_coef)
        if self._zero_within is not None:
            values[np.abs(values) <= self._zero_within] = 0.0
        return values

    def predict(self, X: Any) -> Labels:
        """The predictions for new rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (new rows, features)
            With `Precomputed`, the kernel's values against all training rows.

        Returns
        -------
        ndarray of shape (new rows,)
            The label: for one class 1 or −1, and for a regression f(x) itself.

        Raises
        ------
        ValueError
            If the model defines no function f.
        """
        values = self.decision_function(X)
        if not len(self.classes):
            return values
        positive = values > 0 if self._zero_within is None else values >= 0
        return self.classes[positive.astype(np.intp)]
