"""Optimal scoring, and the discriminant analyses that are built on it (ESL 12.4 to 12.7)."""
