"""The adaptive regressors: MARS and additive splines."""
