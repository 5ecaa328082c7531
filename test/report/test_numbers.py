import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from statrec_ros.report.findings import fixed, numbers


def test_no_exponent_and_no_negative_zero():
    assert numbers([-1e-5, -1e-9, 100, 0.25]) == "-0.00001 0 100 0.25"
    assert fixed([-1e-5, 2], 4) == "0.0000 2.0000"


@given(st.floats(-1e6, 1e6))
def test_a_number_reads_back_as_it_was(value):
    assert re.fullmatch(r"-?\d+(\.\d*[1-9])?", word := numbers(value))
    assert float(word) == pytest.approx(value, abs=6e-7, rel=0)
