"""A data frame may hold its numbers in any type, and the column that holds none is named."""

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import convexsvm as cs

FRAME, Y = pd.DataFrame({"u": [0, 1, 3, 4], "v": [1, 0, 2, 2]}), [0, 0, 1, 1]


@pytest.mark.parametrize("kind", ["category", str, object])
def test_numbers_may_be_held_as_categories_or_text(kind):
    held = FRAME.astype({"u": kind})
    assert_array_equal(cs.SoftMargin(held, Y).X, FRAME)
    assert cs.audit(cs.SVC().fit(held, Y), held, Y).optimal


@pytest.mark.parametrize("kind", ["category", str])
def test_the_column_that_is_named_is_the_one_without_numbers(kind):
    with pytest.raises(ValueError, match="column 'v' holds text, such as 'Asti'"):
        cs.SoftMargin(FRAME.assign(v=["1", "Asti", "2", "2"]).astype(kind), Y)


def test_psd_of_none_declares_nothing():
    assert not cs.Precomputed(psd=None).psd
