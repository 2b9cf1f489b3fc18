"""The named problems, their solutions and the standard form."""
