"""The benchmark calls a target met only if the answers agree, so that check must be able to fail."""

import math

import pytest

from validation.answers import Figure, difference


@pytest.mark.parametrize(
    ("ours", "reference", "agree"),
    [
        (Figure(14.9, 3), Figure(10, 4), True),
        (Figure(15.1, 3), Figure(10, 4), False),
        (Figure(math.inf, math.inf), Figure(math.inf, math.inf), True),
        (Figure(math.inf, math.inf), Figure(1, 0.1), False),
        (Figure(math.nan, 1), Figure(1, 1), False),
        (Figure(9000, 1, may_be_higher=True), Figure(3000, 1), True),
        (Figure(1000, 1, may_be_higher=True), Figure(3000, 1), False),
    ],
)
def test_figures_agree_within_their_joint_tolerance(ours, reference, agree):
    assert ours.agrees_with(reference) == agree


def test_a_difference_is_named():
    answer = {"mu": Figure(1, 0.1), "limit": Figure(2, 0.1)}
    assert difference(answer, answer) is None
    assert difference(answer, answer | {"limit": Figure(3, 0.1)}) == "limit is 2, not 3"
    assert difference(answer, {"mu": answer["mu"]}) == "only one has limit"
