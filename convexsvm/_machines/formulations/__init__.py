"""The book's problems in CVXPY. Importing this folder's files loads CVXPY."""
