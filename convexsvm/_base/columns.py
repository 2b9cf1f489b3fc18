"""The columns of a data frame: their names, their order, and which one holds no numbers."""

import weakref
from datetime import date, timedelta
from typing import Any, TypeAlias

from convexsvm._base.arrays import Matrix

Names: TypeAlias = tuple[Any, ...] | None

# `dataclasses.replace` hands a new problem only the old one's matrix, and a NumPy array takes no
# attribute. So a matrix's names are kept here, under its id, for as long as it lives.
_NAMES_BY_ID: dict[int, Names] = {}


def column_names(table: Any) -> Names:
    """Those of a pandas, Polars or Dask frame, or of an Arrow table, whose `columns` are data."""
    attribute = "column_names" if hasattr(type(table), "column_names") else "columns"
    names = getattr(table, attribute, None)
    return None if names is None else tuple(names) or None


def text_only(names: Names) -> tuple[str, ...] | None:
    return names if names and all(isinstance(name, str) for name in names) else None


def attach_names(matrix: Matrix, names: Names) -> None:
    if names and id(matrix) not in _NAMES_BY_ID:
        _NAMES_BY_ID[id(matrix)] = names
        weakref.finalize(matrix, _NAMES_BY_ID.pop, id(matrix))


def attached_names(matrix: Any) -> Names:
    return _NAMES_BY_ID.get(id(matrix))


def check_same_columns(given: Names, names: Names, *, order_only: bool = False) -> None:
    """Text names must be the same. Others are often mere positions, so only their order counts."""
    if not given or not names or len(given) != len(names) or given == names:
        return
    if set(given) == set(names) or (not order_only and text_only(given) and text_only(names)):
        first = next(k for k in range(len(names)) if given[k] != names[k])
        raise ValueError(
            f"Column {first} of X is {given[first]!r}, but in the problem it was "
            f"{names[first]!r}. Pass the same columns in the same order."
        )


def check_numeric_columns(table: Any, name: str) -> None:
    """For a pandas data frame that cannot be converted: name the column at fault."""
    if not hasattr(table, "iloc") or table.ndim != 2:
        return
    for position, (title, dtype) in enumerate(table.dtypes.items()):
        if dtype.kind not in "biuf" and (fault := _fault_of(table.iloc[:, position])):
            raise ValueError(
                f"{name} must be a table of numbers, but column {title!r} holds {fault}"
            ) from None


def _fault_of(column: Any) -> str:
    """What a column holds other than numbers, and the remedy. "" if it holds only numbers."""
    for value in column.dropna():
        try:
            float(value)
        except (TypeError, ValueError):
            if isinstance(value, str):
                return (
                    f"text, such as {value[:40]!r}. Drop it, or encode it with pandas.get_dummies "
                    "or scikit-learn's OneHotEncoder."
                )
            what = "dates or times" if isinstance(value, date | timedelta) else "other objects"
            return f"{what}, such as {value!s:.40}. Drop it, or turn it into numbers."
    return ""
