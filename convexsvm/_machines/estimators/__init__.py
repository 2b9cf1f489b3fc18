"""`SVC` and its kin, pairs of classes, cross-validation and `audit`."""
