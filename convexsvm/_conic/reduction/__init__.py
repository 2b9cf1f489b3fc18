"""From a CVXPY model to the arrays of a program, and the check that the two agree."""
