"""Our own solvers of the box-constrained dual. None of them decides that it succeeded."""
