"""One soft margin at a series of C, each solved by SMO from the answer before it."""

from collections.abc import Callable, Iterator
from typing import Any

from convexsvm._base.arrays import Floats
from convexsvm._kernels.operator import KernelOperator
from convexsvm._machines.certificate.margin import MarginCertifier
from convexsvm._machines.pipeline.margin_steps import MarginSteps, rescaled
from convexsvm._machines.pipeline.stages import ALWAYS_FINISHED, solve_by_smo
from convexsvm._machines.problems.margin import SoftMargin
from convexsvm._machines.problems.solutions import KernelSolution
from convexsvm._machines.solvers.box_dual import Iterate
from convexsvm._results.options import Run


def solve_for_each_C(
    problem: SoftMargin, Cs: Floats, new_run: Callable[[], Run], operator: KernelOperator | None
) -> Iterator[KernelSolution]:
    """A solution for each of the rising `Cs`. `operator` may replace the problem's own."""
    options = new_run().options
    certifier = MarginCertifier(problem, options.tol, options.n_threads, operator)
    solution: KernelSolution | None = None
    for k, C in enumerate(Cs):
        certifier.problem, run = at_C(problem, C), new_run()
        # A small problem goes on to the exact finish, as it would alone.
        if solution is None or len(problem.y) <= ALWAYS_FINISHED:
            solution = solve_by_smo(certifier, run, solution)
        else:
            solution = _CarriedSteps(certifier, run).from_another_C(Cs[k - 1], solution)
            if not solution.certificate.satisfied:
                solution = solve_by_smo(certifier, run, solution.alpha)
        yield solution


def at_C(problem: SoftMargin, C: Any) -> SoftMargin:
    """The problem at another C, sharing its validated data."""
    other = object.__new__(SoftMargin)
    vars(other).update(vars(problem))
    other._check_C(C)
    return other


class _CarriedSteps(MarginSteps):
    problem: SoftMargin

    def from_another_C(self, C: float, solution: KernelSolution) -> KernelSolution:
        """SMO from a multiple of α, whose gradient is known without a kernel value."""
        new_C, c = self.problem.C, solution.dual_coef
        dual = self._dual(new_C)
        start = rescaled(
            Iterate(c, values=self.certifier.values(c)), self._dual(C), dual, new_C / C
        )
        self.run.begin("smo")
        outcome = self._smo_until_certified(dual, start, finish_follows=True)
        self.run.end(outcome.assessment.certificate)
        return self.solution(outcome)
