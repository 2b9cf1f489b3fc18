"""Kernel machines of up to some thousands of rows, each drawn from its number alone."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

import convexsvm as cs

PROBLEMS = {
    "Hard": cs.HardMargin,
    "Budget": cs.SlackBudget,
    "Soft": cs.SoftMargin,
    "Nu": cs.NuMargin,
    "OneClass": cs.OneClass,
    "EpsReg": cs.EpsilonRegression,
    "NuReg": cs.NuRegression,
}
# The problem that each estimator states.
ESTIMATORS = {
    "SVC": "Soft",
    "NuSVC": "Nu",
    "OneClassSVM": "OneClass",
    "SVR": "EpsReg",
    "NuSVR": "NuReg",
    "SVCCV": "Soft",
}
KINDS = [*PROBLEMS, *ESTIMATORS]
# The ranges of rows and features. There are 13 kinds and 5 shapes, so 65 cases hold every pairing.
SHAPES = {
    "plain": ((100, 900), (1, 40)),
    "many rows": ((2300, 4000), (28, 40)),  # with an RBF kernel, enough for float32 steps
    "wide": ((60, 240), (300, 5000)),
    "tall linear": ((1100, 5000), (1, 60)),  # for the interior-point method
    "few features": ((800, 2000), (1, 8)),
}
KERNELS = ["linear", "rbf", "rbf", "poly", "tanh", "gram", "float32 gram", "custom"]
# A few hard cases would otherwise take most of the time. Unlike seconds, steps are reproducible.
MOST_STEPS = 200_000
# The linear program that checks a budget takes no steps, and can take minutes.
MOST_SECONDS = 30


@dataclass
class Case:
    number: int
    kind: str
    traits: list  # in words
    X: object
    y: np.ndarray | None
    weights: np.ndarray | None
    kernel: object
    parameters: dict  # of the problem, such as C
    options: dict  # of the solver, such as tol
    known_slack: float  # that of some classifier, or infinity if none is known

    def __repr__(self):
        settings = {"kernel": self.kernel, **self.parameters, **self.options}
        return f"case {self.number}: {self.kind} {self.X.shape}, {self.traits}, {settings}"


def log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def dense(X):
    return np.asarray(X.toarray() if sp.issparse(X) else X, float)


def laplacian(A, B):
    return np.exp(-cdist(dense(A), dense(B), "cityblock") / A.shape[1])


def large_case(number):
    rng = np.random.default_rng(number)
    kind, shape = KINDS[number % len(KINDS)], list(SHAPES)[number % len(SHAPES)]
    machine, traits = ESTIMATORS.get(kind, kind), [shape]

    def has(trait, chance):
        if present := rng.random() < chance:
            traits.append(trait)
        return present

    X = draw_rows(rng, *(int(log_uniform(rng, *ends)) for ends in SHAPES[shape]), has)
    if machine == "OneClass" and has("positive", 0.7):  # or a linear kernel gives f = 0
        X = np.abs(X)
    y, score = None, linear_score(rng, X)
    if machine in ("Hard", "Budget", "Soft", "Nu"):
        y, score, X = draw_labels(rng, X, score, kind, has)
    elif machine != "OneClass":
        y = draw_responses(rng, score, has)
    weights = draw_weights(rng, len(X), has)
    if weights is not None and "rare class" in traits:
        weights[y == 1] += 1e-3  # so that every fold keeps the class

    name = {"many rows": "rbf", "tall linear": "linear"}.get(shape) or str(rng.choice(KERNELS))
    if name == "tanh" and machine in ("Hard", "Budget"):  # whose duals it would leave unbounded
        name = "poly"
    kernel, X, spread = draw_kernel(rng, name, X)
    if "sparse" in traits and "gram" not in name:
        X = sp.csr_array(X)
    traits.append(name)

    w = np.ones(X.shape[0]) if weights is None else weights
    slack = np.inf
    if kind in ("Hard", "Budget", "Nu"):
        slack = min(w @ np.maximum(1 - s * y * score, 0) for s in np.geomspace(0.1, 100, 20))
    # At this C, one multiplier moves f by about its own range.
    C = (1 if y is None else np.ptp(y) or 1) / spread / w.mean()
    has_C = machine in ("Soft", "EpsReg", "NuReg")
    extreme = has_C and shape != "many rows" and has("extreme C", 0.3)
    C *= log_uniform(rng, 1e-12, 1e12) if extreme else log_uniform(rng, 0.003, 30)
    parameters = draw_parameters(rng, machine, y, w, float(C), slack)

    options = {"tol": float(rng.choice([1e-3, 1e-8])), "max_iter": MOST_STEPS}
    if kind in PROBLEMS:
        options["finish"] = bool(rng.random() < 0.6)
    if kind == "Budget" and name != "rbf":
        options["time_limit"] = MOST_SECONDS
    if name == "linear" and kind != "SVCCV" and X.shape[1] < 1000:
        options["method"] = str(rng.choice(["auto", "auto", "interior_point", "smo"]))
    # These kernels can build any linear function of the rows.
    known = slack if name in ("linear", "rbf", "poly") else np.inf
    return Case(number, kind, traits, X, y, weights, kernel, parameters, options, known)


def draw_rows(rng, n_rows, n_features, has):
    X = rng.normal(size=(n_rows, n_features))
    if has("on a grid", 0.15):
        X = np.round(X) / 10
    is_sparse = n_features > 4 and has("sparse", 0.2)
    if is_sparse:
        X *= rng.random(X.shape) < max(0.03, 2 / n_features)
    if has("duplicates", 0.25):
        X[rng.integers(n_rows, size=n_rows // 3)] = X[: n_rows // 3]
    if has("near twins", 0.25):
        originals = X[: n_rows // 4]
        noise = log_uniform(rng, 1e-12, 1e-3) * rng.normal(size=originals.shape)
        X[-len(originals) :] = originals * (1 + noise)
    if has("far row", 0.1):
        X[rng.integers(n_rows)] *= log_uniform(rng, 10, 1e5)
    if has("unscaled", 0.3):
        X *= log_uniform(rng, 1e-3, 1e3, n_features)
    if has("tiny or huge", 0.2):
        X *= log_uniform(rng, 1e-9, 1e6)
    is_single = has("float32", 0.2)
    if not is_sparse and has("offset", 0.25):
        X += log_uniform(rng, 1, 1e3 if is_single else 1e7) * np.abs(X).mean(axis=0)
    return X.astype(np.float32) if is_single else X


def linear_score(rng, X):
    """A linear function of the rows, with a median of 0 and a typical size of 1."""
    centred = dense(X) - np.median(dense(X), axis=0)
    sizes = np.abs(centred).mean(axis=0)
    score = centred @ (rng.normal(size=len(sizes)) / np.where(sizes > 0, sizes, 1))
    score -= np.median(score)
    return score / np.median(np.abs(score[score != 0]))


def draw_labels(rng, X, score, kind, has):
    """The labels, the score whose sign they mostly follow, and the rows that are kept."""
    if kind == "Hard":
        kept = np.abs(score) > 0.1
        X, score = X[kept], score[kept]
    noise = 0 if kind == "Hard" else log_uniform(rng, 0.03, 1)
    noisy = score + noise * rng.normal(size=len(X))
    if kind in ESTIMATORS and has("several classes", 0.6):
        ranks = np.argsort(np.argsort(noisy))
        return ranks * rng.integers(3, 5) // len(X), score, X
    y = np.where(noisy > 0, 1, -1)
    if kind in ("Soft", "SVC", "SVCCV") and has("rare class", 0.3):
        # Unrelated to X, so that the optimum often has β = 0.
        y = np.where(rng.permutation(len(X)) < max(10, 0.03 * len(X)), 1, -1)
    if kind != "Hard" and has("conflicting labels", 0.25):
        count = len(X) // 50
        X[-count:], score[-count:], y[-count:] = X[:count], score[:count], -y[:count]
    return y, score, X


def draw_responses(rng, score, has):
    y = np.tanh(score) + log_uniform(rng, 1e-4, 1) * rng.normal(size=len(score))
    if has("tied y", 0.15):
        y = np.round(y)
    if has("unscaled y", 0.3):
        y *= log_uniform(rng, 1e-6, 1e6)
    return y + has("offset y", 0.2) * log_uniform(rng, 1, 1e6) * y.std()


def draw_weights(rng, n_rows, has):
    if not has("weights", 0.4):
        return None
    return log_uniform(rng, 1e-3, 1e3, n_rows) ** rng.random() * (rng.random(n_rows) > 0.2)


def draw_kernel(rng, name, X):
    """The kernel, what it takes as X, and a typical squared distance in its feature space."""
    rows = dense(X)
    distances = ((rows - np.roll(rows, 1, axis=0)) ** 2).sum(axis=1)
    distance, length = np.median(distances[distances > 0]), (rows**2).sum(axis=1).mean()
    width = float(log_uniform(rng, 0.05, 5))
    match name:
        case "linear":
            return cs.Linear(), X, distance
        case "rbf":
            return cs.RBF(width / distance), X, min(width, 1)
        case "poly":
            kernel = cs.Polynomial(int(rng.integers(2, 5)), width / length)
            return kernel, X, (1 + width) ** kernel.degree * distance / length
        case "tanh":
            return cs.Tanh(width / 5 / length, -0.5), X, width / 5 * distance / length
        case "custom":
            return cs.Custom(laplacian), (X / (distance / X.shape[1]) ** 0.5).astype(X.dtype), 1
    gram = np.exp(-width / distance * cdist(rows, rows, "sqeuclidean"))
    gram[gram < 1e-30] = 0  # or float32 would hold subnormal numbers, whose halves are inexact
    if rng.random() < 0.4:  # of low rank, which rounding makes slightly indefinite
        gram = rows @ rows.T / length
        gram, width = (gram + gram.T) / 2, distance / length
    return cs.Precomputed(), gram.astype(np.float32 if "float32" in name else float), min(width, 1)


def draw_parameters(rng, machine, y, w, C, slack):
    nu = float(log_uniform(rng, 0.01, 1))
    match machine:
        case "Hard":
            return {}
        case "Budget":
            return {"budget": float(slack * log_uniform(rng, 1.001, 3))}
        case "Soft":
            return {"C": C}
        case "Nu":
            totals = [w[y == label].sum() for label in np.unique(y)]
            largest = 2 * min(totals) / (min(totals) + max(totals))
            # Below the least slack over Σw, the margin vanishes.
            least = min(slack / w.sum() if slack < np.inf else 0.5, 0.9 * largest)
            return {"nu": float(rng.uniform(least, largest))}
        case "OneClass":
            return {"nu": nu}
        case "EpsReg":
            return {"C": C, "epsilon": float(rng.choice([0, 0.01, 0.1, 0.3, 1.1]) * np.ptp(y) / 2)}
    return {"C": C, "nu": nu}
