"""The methods that can take a problem of optimal scoring."""

from typing import Any

from convexsvm._conic.methods import Methods
from convexsvm._discriminants.problem import PenalizedASR

# The regression has no inequalities, so OSQP needs few iterations and can take a large model.
_CVXPY_ENTRIES = 10_000_000


class ScoringMethods(Methods):
    problem: PenalizedASR

    @property
    def names(self) -> tuple[str, ...]:
        return ("primal",) if self.problem.l1 > 0 else ("primal", "eigen")

    @property
    def default_max_size(self) -> int:
        problem, n_features = self.problem, self.problem.X.shape[1]
        penalty_rows = n_features * (problem.omega is not None)
        return max(_CVXPY_ENTRIES // (n_features * len(problem.classes)) - penalty_rows, 0)

    def check_size(self, max_size: int | None, *, as_given: bool = False) -> None:
        problem = self.problem
        if as_given or problem.X.shape[1] + len(problem.classes) > self._limit(max_size):
            faster = 'Use method="eigen", which is much faster'
            self._check_rows(max_size, "Use fewer features" if problem.l1 else faster)

    def checked(self, method: Any) -> str:
        if method == "auto":
            return self.names[-1]
        if method == "eigen" and self.problem.l1 > 0:
            raise ValueError(
                'With l1 there is no closed form, so method must be "primal" or "auto".'
            )
        return self._known(method)
