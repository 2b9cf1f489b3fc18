"""The interior-point method for the linear kernel."""
