"""The simplified SMO that many courses teach, and what `check_solver` finds in it.

It pairs each row that violates the KKT conditions with a partner picked at random, and stops after
some passes in which nothing changed. Needs `pip install hypothesis`.
"""

import numpy as np

from convexsvm.testing import check_solver, soft_margin_problems


def simplified_smo(problem, tol=1e-5, max_passes=10):
    K, y, C, n = problem.kernel(problem.X), problem.signs, problem.C, len(problem.y)
    rng, alpha, b, passes = np.random.default_rng(0), np.zeros(n), 0.0, 0
    while passes < max_passes:
        changed = 0
        for i in range(n):
            error_i = K[i] @ (alpha * y) + b - y[i]
            too_small = y[i] * error_i < -tol and alpha[i] < C
            too_large = y[i] * error_i > tol and alpha[i] > 0
            if not (too_small or too_large):
                continue
            j = (i + rng.integers(1, n)) % n
            error_j = K[j] @ (alpha * y) + b - y[j]
            if y[i] == y[j]:
                low, high = max(0, alpha[i] + alpha[j] - C), min(C, alpha[i] + alpha[j])
            else:
                low, high = max(0, alpha[j] - alpha[i]), min(C, C + alpha[j] - alpha[i])
            curvature = K[i, i] + K[j, j] - 2 * K[i, j]
            if low == high or curvature <= 0:
                continue
            new_j = min(max(alpha[j] + y[j] * (error_i - error_j) / curvature, low), high)
            step_j = new_j - alpha[j]
            if abs(step_j) < 1e-5:
                continue
            step_i = -y[i] * y[j] * step_j
            alpha[i], alpha[j] = alpha[i] + step_i, new_j
            b_i = b - error_i - y[i] * step_i * K[i, i] - y[j] * step_j * K[i, j]
            b_j = b - error_j - y[i] * step_i * K[i, j] - y[j] * step_j * K[j, j]
            if 0 < alpha[i] < C:
                b = b_i
            elif 0 < alpha[j] < C:
                b = b_j
            else:
                b = (b_i + b_j) / 2
            changed += 1
        passes = 0 if changed else passes + 1
    return alpha, b


def has_distinct_rows(problem):
    return len(np.unique(problem.X, axis=0)) == len(problem.X)


if __name__ == "__main__":
    unweighted = soft_margin_problems(weights=False)
    for title, problems in [
        ("Any problem. A pair of equal rows has no curvature, so it is never updated.", unweighted),
        ("Without equal rows it still fails.", unweighted.filter(has_distinct_rows)),
    ]:
        try:
            check_solver(simplified_smo, problems)
        except AssertionError as error:
            print(f"--- {title}\n\n{error}\n")
