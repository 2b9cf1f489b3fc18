"""The certificates of optimal scoring and of its mixtures."""
