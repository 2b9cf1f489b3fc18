"""The regression of optimal scoring in CVXPY. Importing this folder's files loads CVXPY."""
