"""The oracle of the large census, against exact fractions."""

from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from double_double import Gram, as_fractions, doubled
from exact import exact_gram, fractions

import convexsvm as cs

# float64 leaves 1e-16, and the exponential's squarings leave about 1e-28.
PRECISION = 1e-26


def hard_rows(n_features, offset):
    """Unscaled columns, a duplicate, a near twin and a far row."""
    rng = np.random.default_rng(n_features)
    X = rng.normal(size=(14, n_features)) * 10 ** rng.uniform(-6, 0, n_features)
    X /= X.std() * n_features**0.5
    X[1], X[2], X[3] = X[0], X[0] * (1 + 1e-9), 30 * X[3]
    return X + offset


def exact_tanh(kernel, X):
    def tanh(x):
        with localcontext(prec=60):
            return Fraction(1 - 2 / (1 + (Decimal(2 * x.numerator) / x.denominator).exp()))

    inner = Fraction(kernel.gamma) * exact_gram(cs.Linear(), X) + Fraction(kernel.coef0)
    return np.vectorize(tanh, otypes=[object])(np.clip(inner, Fraction(-500), Fraction(500)))


@pytest.mark.parametrize(("n_features", "offset"), [(1, 0), (3, 1e8), (700, 0)])
@pytest.mark.parametrize(
    "kernel", [cs.Linear(), cs.Polynomial(4, 0.3, 0.7), cs.RBF(0.7), cs.Tanh(0.3, -0.1)], ids=repr
)
def test_products_equal_those_in_fractions(kernel, n_features, offset):
    X = hard_rows(n_features, offset)
    exact = (exact_tanh if isinstance(kernel, cs.Tanh) else exact_gram)(kernel, X)
    gram, c = Gram(kernel, X), fractions(np.random.default_rng(0).normal(size=len(X))) / 3
    c[5] = 0
    errors = as_fractions(gram.times(doubled(c))) - exact @ c
    assert (abs(errors) <= PRECISION * (abs(exact) @ abs(c))).all()
    assert abs(as_fractions(gram.row(0)) - exact[0]).max() <= PRECISION * abs(exact[0]).max()
    assert abs(exact).max() <= gram.largest_term() * (1 + 1e-12)


def test_sparse_rows_and_supplied_values_are_taken_as_they_are():
    X = np.round(8 * hard_rows(5, 0))
    K, c = X @ X.T, fractions(np.arange(len(X))) / 7  # small whole numbers, so K is exact
    for gram in (
        Gram(cs.Linear(), sp.csr_array(X)),
        Gram(cs.Precomputed(), K.astype(np.float32)),
        Gram(cs.Custom(lambda A, B: A @ B.T), X),
    ):
        errors = as_fractions(gram.times(doubled(c))) - fractions(K) @ c
        assert abs(errors).max() <= PRECISION * abs(K).max()
