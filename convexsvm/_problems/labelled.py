"""What every problem with class labels shares."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from convexsvm._base.arrays import Labels
from convexsvm._base.labels import as_labels
from convexsvm._problems.data import DataProblem


@dataclass(frozen=True, eq=False, repr=False)
class LabelledProblem(DataProblem):
    y: Any
    classes: Labels = field(init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(y=as_labels(self.y, self.X.shape[0]))
        try:
            self._set(classes=np.unique(self.y[self._present]))
        except TypeError as error:
            raise ValueError(f"The labels in y must be of one sortable kind: {error}") from None
        if len(self.classes) == 1:
            where = "" if self.sample_weight is None else " among the rows of positive weight"
            raise ValueError(
                f"y has only one class{where}, {self.classes.tolist()[0]!r}. Two are needed."
            )
