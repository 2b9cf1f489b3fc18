"""The operator on a GPU, and the way to its memory."""
