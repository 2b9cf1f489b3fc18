"""The exact finish: an active-set method."""
