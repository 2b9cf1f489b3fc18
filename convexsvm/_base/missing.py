"""Find missing values, above all those that a conversion to NumPy would turn into numbers."""

import math
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from convexsvm._base.arrays import Mask, Matrix

# What NaT, the missing date or duration, becomes as a float.
_NAT = float(np.iinfo(np.int64).min)


def check_none_hidden(values: Any, name: str, one_per: str = "row", first_row: int = 0) -> None:
    """Refuse the missing values that a conversion would replace with whatever lies under them."""
    if type(values) is np.ndarray and values.dtype.kind not in "mM":
        return
    check_unmasked(values, name, one_per, first_row)
    for title, nulls in _null_masks(values):
        if nulls.any():
            row, column = first_row + nulls.argmax(), "" if title is None else f", column {title!r}"
            raise ValueError(
                f"{name} has a missing value in {one_per} {row}{column}. Drop or impute it."
            )


def check_unmasked(values: Any, name: str, one_per: str = "row", first_row: int = 0) -> None:
    """The same for NumPy's own missing values: masked entries, and NaT in an array of times."""
    row, what = _first_masked_row(values), "a masked value"
    if row is None and isinstance(values, np.ndarray) and values.dtype.kind in "mM":
        row, what = _first_masked_row(np.ma.array(values, mask=np.isnat(values))), "NaT"
    if row is not None:
        raise ValueError(f"{name} has {what} in {one_per} {first_row + row}. Drop or impute it.")


def _null_masks(values: Any) -> Iterator[tuple[Any, Mask]]:
    """The name and mask of each column whose missing values NumPy may fill with a real one.

    That happens to Arrow's dictionary columns, and to pandas' categories beside integer columns.
    """
    kind = type(values)
    if hasattr(kind, "null_count") and hasattr(kind, "is_null"):  # an Arrow array
        yield None, np.asarray(values.is_null())
    elif hasattr(kind, "column_names") and hasattr(kind, "schema"):  # an Arrow table
        for title, column in zip(values.column_names, values.columns, strict=True):
            yield title, np.asarray(column.is_null())
    elif hasattr(kind, "iloc") and values.ndim == 2:
        for position, dtype in enumerate(values.dtypes.to_numpy()):
            if hasattr(dtype, "categories"):
                yield values.columns[position], np.asarray(values.iloc[:, position].isna())


def _first_masked_row(values: Any) -> int | None:
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return int(np.nonzero(np.atleast_1d(np.ma.getmaskarray(values)))[0][0])
    # The types first, which is many times as fast as asking each item of a long list.
    kinds = set(map(type, values)) if isinstance(values, Sequence) else ()
    if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds):
        return next((row for row, item in enumerate(values) if np.ma.is_masked(item)), None)
    return None


def first_unusable(numbers: Matrix, given: Any) -> tuple[tuple[int, ...], str] | None:
    """The place and name of a NaN, infinity or NaT in `numbers`, the floats made from `given`."""
    stored = numbers.data if sp.issparse(numbers) else numbers
    if not np.isfinite(stored).all():
        entries = sp.coo_array(numbers)
        first = np.flatnonzero(~np.isfinite(entries.data))[0]
        return tuple(int(axis[first]) for axis in entries.coords), _name_of(entries.data[first])
    were_numbers = sp.issparse(given) or (
        isinstance(given, np.ndarray) and given.dtype.kind in "biuf"
    )
    if not were_numbers and (stored == _NAT).any() and (found := first_missing(given)):
        return found[0], "NaT"
    return None


def first_missing(values: Any, ndim: int | None = None) -> tuple[tuple[int, ...], str] | None:
    """The same for values of any type, which is slow. None unless they have `ndim` dimensions."""
    try:
        objects = as_objects(values)
    except (TypeError, ValueError):  # no table at all, which the caller's own message says
        return None
    if ndim not in (None, objects.ndim):
        return None
    for place, value in enumerate(objects.flat):
        if not isinstance(value, str) and _is_missing(value):
            return tuple(map(int, np.unravel_index(place, objects.shape))), _name_of(value)
    return None


def as_objects(values: Any) -> np.ndarray:
    """Each value as it was given. NumPy would turn a NaN in a list of text into the text "nan"."""
    if isinstance(values, Sequence):
        return np.array(values, dtype=object)
    return np.asarray(values).astype(object, copy=False)


def _is_missing(value: Any) -> bool:
    if isinstance(value, np.ndarray) and value.ndim:  # a row of a ragged table
        return False
    if isinstance(value, float | np.floating):
        return not math.isfinite(value)
    # A data frame's missing values are not equal to themselves, or do not know whether they are.
    same = value == value
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def _name_of(value: Any) -> str:
    """What to call a value that is missing or not finite."""
    if not isinstance(value, Real) or isinstance(value, np.timedelta64):
        return "a missing value"
    return "NaN" if math.isnan(value) else "infinity"
