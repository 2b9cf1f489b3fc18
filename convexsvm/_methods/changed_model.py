"""Solving and verifying a model that the user changed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from convexsvm._base.arrays import Floats, Indices, dense
from convexsvm._certificates.program import Mismatch, ProgramJudge
from convexsvm._formulations.canonical import Reduced
from convexsvm._formulations.features import Features
from convexsvm._formulations.model import Model
from convexsvm._kernels.formulas import Precomputed
from convexsvm._methods.agreement import Agreement
from convexsvm._methods.options import Run, status_of
from convexsvm._methods.program import Departure, at_precision_limit, solve_reduced
from convexsvm._methods.readout import Function, fitted_values, read_function
from convexsvm._methods.truncation import Truncation, is_truncated
from convexsvm._problems.certificate import Certificate
from convexsvm._problems.errors import InfeasibleError
from convexsvm._problems.model_solution import ModelSolution
from convexsvm._problems.nu import OneClass
from convexsvm._problems.program import Point

# Clarabel's bound on a margin of 0 comes within this share of the spread of the rows.
_NO_MARGIN = 1e-10


@dataclass(frozen=True)
class ChangedModel:
    """`reduced` is the model as it stands, and `original` what `formulate` made of the problem."""

    problem: Any
    form: str
    original: Model
    features: Features | None
    reduced: Reduced

    def solve(self, run: Run) -> ModelSolution:
        problem, reduced, judge = self.problem, self.reduced, self._judge(run.options.tol)
        attempt = solve_reduced(reduced, judge, run, self._departures)
        point, function = attempt.point, self._function(attempt.point)
        certificate = self._confirmed(attempt.certificate, point, function)
        self._require_a_margin(certificate)
        if attempt.doubt:
            certificate = replace(certificate, satisfied=False, reason=attempt.doubt)
        at_limit = bool(attempt.doubt) or at_precision_limit(certificate)
        reduced.store(point)
        kernel, weights = getattr(problem, "kernel", None), function.dual_coef
        vectors = None
        if weights is not None and not isinstance(kernel, Precomputed):
            vectors = problem.X[np.flatnonzero(weights)]
        fitted = np.array([np.nan])
        if self.features is not None and function.intercept is not None:
            fitted = fitted_values(self.features, function)
        one_class = isinstance(problem, OneClass)
        return ModelSolution(
            status=status_of(certificate, attempt.stop, at_limit),
            certificate=certificate,
            method=self.form,
            stages=tuple(run.stages),
            classes=np.array([-1, 1]) if one_class else getattr(problem, "classes", np.array([])),
            objective=self._agreement.objective(point),
            variables=_plain(reduced.variables(point)),
            multipliers=_plain(reduced.multipliers(point)),
            coef=function.coef,
            dual_coef=weights,
            intercept=function.intercept,
            kernel=kernel,
            _x=point.x,
            _z=point.z,
            _fitted=fitted,
            _column_names=problem._column_names,
            _n_features=problem.X.shape[1],
            _support_vectors=vectors,
            _zero_within=function.noise if one_class else None,
            _why_no_function=function.why_none,
        )

    def verify(self, solution: ModelSolution, tol: float) -> Certificate:
        """Judge the named values. Only what CVXPY added comes from the solution's private parts."""
        reduced, origin = self.reduced, self.reduced.program.origin()
        point = Point(
            _filled(solution._x, len(origin.x), solution.variables, reduced.columns, "variables"),
            _filled(solution._z, len(origin.z), solution.multipliers, reduced.rows, "multipliers"),
        )
        function = self._function(point)
        certificate = self._confirmed(self._judge(tol).assess(point), point, function)
        if certificate.satisfied and not self._states(solution, function, tol):
            reason = "The solution's coef, dual_coef or intercept is not what its variables give."
            return replace(certificate, satisfied=False, reason=reason)
        return certificate

    def _confirmed(self, certificate: Certificate, point: Point, function: Function) -> Certificate:
        """The program's certificate, with what sets the model and its f apart from the program."""
        mismatch = self._agreement.mismatch(point)
        # Far from the optimum, the variables that CVXPY adds are not at their atoms' values.
        if not certificate.satisfied and not self._agreement.has_known_errors:
            mismatch = Mismatch(rounding=mismatch.rounding)
        return self._judge(certificate.tol).assess(point, function.error, mismatch)

    @cached_property
    def _agreement(self) -> Agreement:
        return Agreement(self.reduced)

    @property
    def _departures(self) -> list[Departure]:
        return [self._agreement, *filter(None, [self._truncation])]

    def _states(self, solution: ModelSolution, function: Function, tol: float) -> bool:
        """Whether both have the same f on the training rows. Their weights need not be close."""
        if self.features is None or function.intercept is None or solution.intercept is None:
            return function.intercept is None and solution.intercept is None
        expected = fitted_values(self.features, function)
        stated = Function(solution.coef, solution.dual_coef, solution.intercept)
        for name in ("coef", "dual_coef"):
            if np.shape(getattr(stated, name)) != np.shape(getattr(function, name)):
                return False
        distance = np.abs(fitted_values(self.features, stated) - expected).max()
        return bool(distance <= tol * np.ptp(expected) + function.noise)

    def _judge(self, tol: float) -> ProgramJudge:
        reduced = self.reduced
        return ProgramJudge(
            reduced.program, tol, reduced.sense, reduced.row_name, reduced.column_name
        )

    def _function(self, point: Point) -> Function:
        function = read_function(self.reduced, point, self.original, self.form, self.features)
        # The dual's f is built from α, and so is already compared with the whole of K.
        if self._truncation is None or self.form == "dual":
            return function
        where = self._columns("intercept")
        lost = self._truncation.error(point, 0.0 if where is None else float(point.x[where][0]))
        return replace(function, error=max(function.error, lost))

    @cached_property
    def _truncation(self) -> Truncation | None:
        dual = self.form == "dual"
        columns = self._columns("alpha" if dual else "coef")
        if self.features is None or columns is None or not is_truncated(self.features):
            return None
        return Truncation(self.reduced, self.features, columns, dual)

    def _columns(self, name: str) -> Indices | None:
        """Those of one of the original's variables, if the model still uses it."""
        for key, variable in self.reduced.model.variables.items():
            if variable is self.original.variables.get(name):
                return self.reduced.columns[key].ravel()
        return None

    def _require_a_margin(self, certificate: Certificate) -> None:
        """max M has an answer even if the classes overlap: β = 0. But that is no classifier."""
        if self.form != "max_margin" or self.reduced.model.objective is not self.original.objective:
            return
        assert self.features is not None
        H, bound = self.features.H, max(certificate.dual_objective, 0.0)
        # A bound on a truncated factor does not hold for the kernel.
        if self._truncation or certificate.primal_objective > bound / 2 > 0:
            return
        spread = float(np.linalg.norm(dense(H.max(axis=0) - H.min(axis=0))))
        if bound <= _NO_MARGIN * spread:
            raise InfeasibleError(
                "The model is infeasible: no classifier that meets its constraints has a margin "
                f"above {bound + 0.0:.2g}."
            )


def _plain(values: dict[str, Floats]) -> dict[str, Any]:
    return {name: value + 0.0 if np.ndim(value) else float(value) for name, value in values.items()}


def _filled(
    stored: Floats, length: int, values: dict[str, Any], places: dict[str, Indices], kind: str
) -> Floats:
    given = {name: np.shape(value) for name, value in values.items()}
    wanted = {name: where.shape for name, where in places.items()}
    if given != wanted or len(stored) != length:
        differing = [name for name in wanted | given if given.get(name) != wanted.get(name)]
        where = ", ".join(map(repr, differing)) or "those that CVXPY adds"
        raise ValueError(f"The solution is of another model: their {kind} differ in {where}.")
    filled = stored.copy()
    for name, positions in places.items():
        filled[positions] = values[name]
    return filled
