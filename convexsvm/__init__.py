"""Support vector machines and optimal scoring, with a KKT certificate for every answer.

A problem is data, any method may answer it, and one certificate judges every answer:

    problem = convexsvm.SoftMargin(X, y, C=1.0, kernel=convexsvm.RBF(gamma=0.5))
    solution = convexsvm.solve(problem)
    print(solution.certificate)
"""

import importlib as _importlib
import typing as _typing

from convexsvm import datasets, penalties
from convexsvm._audit import audit
from convexsvm._base.public import publish as _publish
from convexsvm._base.table import Table
from convexsvm._certificates.verify import verify
from convexsvm._compare import Comparison, compare
from convexsvm._estimators.additive_splines import AdditiveSplines
from convexsvm._estimators.fda import FDA
from convexsvm._estimators.mars import MARS
from convexsvm._estimators.mda import MDA
from convexsvm._estimators.one_class import OneClassSVM
from convexsvm._estimators.pda import PDA
from convexsvm._estimators.svc import SVC, NuSVC
from convexsvm._estimators.svccv import SVCCV
from convexsvm._estimators.svr import SVR, NuSVR
from convexsvm._formulate import Formulation, formulate
from convexsvm._kernels.formulas import RBF, Custom, Linear, Polynomial, Precomputed, Tanh
from convexsvm._leave_one_out import LeaveOneOut, leave_one_out
from convexsvm._path import SolutionPath, path
from convexsvm._problems.certificate import Certificate
from convexsvm._problems.errors import InfeasibleError, NotSeparableError
from convexsvm._problems.margin import HardMargin, SlackBudget, SoftMargin
from convexsvm._problems.model_solution import ModelSolution
from convexsvm._problems.nu import NuMargin, OneClass
from convexsvm._problems.regression import EpsilonRegression, NuRegression
from convexsvm._problems.scoring import PenalizedASR
from convexsvm._problems.scoring_solution import ScoringSolution
from convexsvm._problems.solution import Stage
from convexsvm._problems.solutions import KernelSolution, OneClassSolution, RegressionSolution
from convexsvm._solve import solve

__version__ = "0.1.0"

__all__ = [
    "FDA",
    "MARS",
    "MDA",
    "PDA",
    "RBF",
    "SVC",
    "SVCCV",
    "SVR",
    "AdditiveSplines",
    "Certificate",
    "Comparison",
    "Custom",
    "EpsilonRegression",
    "Formulation",
    "HardMargin",
    "InfeasibleError",
    "KernelSolution",
    "LeaveOneOut",
    "Linear",
    "ModelSolution",
    "NotSeparableError",
    "NuMargin",
    "NuRegression",
    "NuSVC",
    "NuSVR",
    "OneClass",
    "OneClassSVM",
    "OneClassSolution",
    "PenalizedASR",
    "Polynomial",
    "Precomputed",
    "RegressionSolution",
    "ScoringSolution",
    "SlackBudget",
    "SoftMargin",
    "SolutionPath",
    "Stage",
    "Table",
    "Tanh",
    "audit",
    "compare",
    "datasets",
    "formulate",
    "leave_one_out",
    "path",
    "penalties",
    "solve",
    "verify",
]

_publish(__name__)

if _typing.TYPE_CHECKING:
    from convexsvm import plot as plot
    from convexsvm import testing as testing
    from convexsvm import variants as variants
else:

    def __getattr__(name: str) -> object:
        """These modules need an extra or CVXPY, so they load when first used."""
        if name in ("plot", "testing", "variants"):
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
