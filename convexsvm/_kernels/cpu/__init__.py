"""The operators that compute kernel values on the CPU, and their compiled loops."""
