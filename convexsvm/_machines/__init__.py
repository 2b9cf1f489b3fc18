"""Kernel machines: support vector classification, regression and one class (ESL 12.2 and 12.3)."""
