"""A model that the user changed, and the function f that its answer stands for."""
