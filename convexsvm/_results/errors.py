"""Errors for problems that have no feasible point."""

from convexsvm._base.arrays import Floats


class InfeasibleError(ValueError):
    """No point meets the constraints of a problem or model. It is a `ValueError`.

    Parameters
    ----------
    message : str
        What is infeasible, and the remedy.
    smallest_feasible_budget : float, default=None
        Kept as an attribute.
    largest_feasible_nu : float, default=None
        Kept as an attribute.

    Attributes
    ----------
    smallest_feasible_budget : float or None
        For a `SlackBudget`, the least weighted sum of slacks that any classifier reaches.
    largest_feasible_nu : float or None
        For a `NuMargin`, twice the share of the lighter class. For `NuSVC`, the least of all pairs.
    """

    def __init__(
        self,
        message: str,
        smallest_feasible_budget: float | None = None,
        *,
        largest_feasible_nu: float | None = None,
    ) -> None:
        super().__init__(message)
        self.largest_feasible_nu = largest_feasible_nu
        self.smallest_feasible_budget = smallest_feasible_budget


class NotSeparableError(InfeasibleError):
    """The two classes overlap, so no hard margin exists. It is an `InfeasibleError`.

    Parameters
    ----------
    message : str
        Which classes overlap, and the remedy.
    witness : ndarray of shape (rows,)
        Kept as an attribute.

    Attributes
    ----------
    witness : ndarray of shape (rows,)
        Weights ≥ 0 that sum to 1 in each class, such that the two weighted means are the same
        point of feature space, to rounding. No hyperplane can put that point on both its sides.
    smallest_feasible_budget, largest_feasible_nu : None
        They do not apply.
    """

    def __init__(self, message: str, witness: Floats) -> None:
        super().__init__(message)
        self.witness = witness

    def __reduce__(self) -> tuple[type, tuple[str, Floats]]:
        return type(self), (str(self), self.witness)
