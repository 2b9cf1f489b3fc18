"""Any convex program: CVXPY as a back end, an exact finish and a certificate."""
