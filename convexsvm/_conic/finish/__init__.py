"""The exact finish of a cone program."""
