"""How the prediction responds to the nominal yields and to the MC errors, which the engine takes as constants.

When a nominal yield changes, its variations and errors keep their relative size. Where it is 0, they keep their
absolute size. All arithmetic here also takes a complex point, and branches on its real part. At x + ihv for a tiny h,
the imaginary part of any result is then h times its derivative along v, with no difference and so no loss of digits.
"""
