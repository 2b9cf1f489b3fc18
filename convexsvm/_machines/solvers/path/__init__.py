"""The optimum as a function of C."""
