"""A fault inside the kernel operator, which every certificate must catch."""

from convexsvm._kernels import formulas
from convexsvm._kernels.cpu import rbf


def scale_gamma(monkeypatch, factor):
    def faulty(X, typical, gamma, n_threads):
        return rbf.rbf_operator(X, typical, factor * gamma, n_threads)

    monkeypatch.setattr(formulas, "rbf_operator", faulty)
