"""What a node of a tape of formulas can compute."""

from enum import IntEnum


class Code(IntEnum):
    """A function has the name that it has in formulas. The order of the groups is relied on."""

    INPUT = 0  # a parameter or a constant
    SUM = 1  # of any number of operands, each with a coefficient
    PRODUCT = 2
    SPECIAL = 3  # a function that Python computes

    # Smooth functions of two operands
    DIVIDE = 4
    POW = 5
    HYPOT = 6
    ATAN2 = 7

    # Smooth functions of one
    SQRT = 8
    CBRT = 9
    EXP = 10
    EXPM1 = 11
    LOG = 12
    LOG2 = 13
    LOG10 = 14
    LOG1P = 15
    SIN = 16
    COS = 17
    TAN = 18
    ASIN = 19
    ACOS = 20
    ATAN = 21
    SINH = 22
    COSH = 23
    TANH = 24
    ASINH = 25
    ATANH = 26
    ERF = 27
    ERFC = 28
    FREQ = 29
    TGAMMA = 30
    LGAMMA = 31

    # Functions with corners or jumps
    ABS = 32
    MIN = 33
    MAX = 34
    CHOOSE = 35  # a ? b : c
    FMOD = 36  # Its third operand is trunc(a / b).

    # Those of them that are constant between their jumps
    LESS = 37
    LESS_EQUAL = 38
    EQUAL = 39
    UNEQUAL = 40
    FLOOR = 41
    CEIL = 42
    TRUNC = 43
    RINT = 44


class LaneCode(IntEnum):
    """What else a step of a program over vectors can do."""

    SCALE = 50  # a vector times a number
    SHIFT = 51  # a vector plus a number
    FILL = 52  # a number in every lane
    FOLD = 53  # the sum of the rows of a matrix
    MOMENT = 54  # the integral of t^b exp(a t) from 0 to 1
    STORE = 55  # among the results
    REQUIRE = 56  # that a number is not 0
    DOT = 57  # the sum of the products of two vectors
    TAKE = 58  # from the table a at the positions b
    EMPTY_BIN = 59  # the deviance of a count of 0 with the expectation a and the softness b
    EMPTY_BIN_SLOPE = 60
    EMPTY_BIN_BEND = 61
    CONSTANT = 62  # no step, but a node of a recording
    NOT = 63  # 1 for 0, and else 0
    COUNT = 64  # of the lanes that are not 0
    POLYNOMIAL = 65  # with the coefficients a, at b
    ADD_PRODUCT = 66  # a b + c
    ADD_SCALED = 67  # likewise, if b is a number


# The places of a node's second derivatives in its operands a, b and c. That in c twice comes last.
BEND_AA = 0
BEND_AB = 1
BEND_BB = 2
BEND_AC = 3
BEND_BC = 4
BENDS_PER_OPERAND = 2  # which is room enough for three operands
