"""Numbers and dates: their spellings and their ranges."""

import datetime
import re

import numpy as np
import pytest

from jaxkg.data.arrays import strings
from jaxkg.data.ranges import scale_for
from jaxkg.data.values import readings
from jaxkg.errors import JaxkgError


def read(cells, kind, given=None):
    found = readings(strings(cells), kind)
    return found.resolved(given, None, lambda row: f"line {row + 1}").tolist()


@pytest.mark.parametrize(
    "cells",
    [
        ["1234.5", "-2", "1000"],
        ["1,234.50", "(2)", "1,000"],
        ["1.234,5", "−2", "1.000"],
        ["1\u202f234,5 €", "-2 €", "1 000 €"],
        ["$1'234.5", "-$2", "1e3"],
    ],
)
def test_numbers_read_alike(cells):
    assert read(cells, "number") == [1234.5, -2, 1000]


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-02-01", "2024-03-25T00:00:00Z"],
        ["01/02/2024", "25/03/2024"],
        ["2/1/24", "3/25/24 12:00 AM"],
        ["01.02.2024", "25.03.2024"],
        ["1 Feb 2024", "March 25th, 2024"],
    ],
)
def test_dates_read_alike(cells):
    days = datetime.date(2024, 2, 1), datetime.date(2024, 3, 25)
    assert read(cells, "date") == [(d - datetime.date(1970, 1, 1)).days for d in days]


def test_an_ambiguous_column_asks():
    with pytest.raises(JaxkgError, match=r"line 2: '1,234' may be 1234 .* or 1\.234"):
        read(["7", "1,234"], "number")
    assert read(["1,234"], "number", "comma") == [1.234]
    with pytest.raises(JaxkgError, match=r"2024-02-01 \(--data\.dates=dmy\)"):
        read(["01/02/2024"], "date")


@pytest.mark.parametrize("seed", range(12))
def test_each_value_lies_in_the_range_that_names_it(seed):
    random = np.random.default_rng(seed)
    size = int(random.integers(5, 500))
    values = [
        random.lognormal(0, 3, size),
        random.normal(0, 1e-4, size),
        random.poisson(20, size) * (random.random(size) < 0.4) * 1.0,
    ][seed % 3]
    scale = scale_for("x", "number", values)
    assert len(set(scale.texts())) == scale.size
    for value, text in zip(values, scale.texts_of(values).to_pylist(), strict=True):
        text = re.sub("^under", "-inf to", text).replace("or more", "to inf")
        low, _, high = text.partition(" to ")
        assert float(low) <= value < float(high) if high else value == float(low)


def test_an_absurd_value_shares_no_range_with_the_usual_ones():
    usual = np.random.default_rng(0).uniform(5, 50, 500)
    values = np.append(usual, 2000)
    *others, absurd = scale_for("x", "number", values).texts_of(values).to_pylist()
    assert absurd not in others
