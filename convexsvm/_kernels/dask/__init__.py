"""The rows of a Dask array or frame on its workers, and the operator on them."""
