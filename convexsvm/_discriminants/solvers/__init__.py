"""The closed form, the lasso, EM and the choice of the penalty."""
