"""What every scikit-learn estimator shares, whatever its subject."""
