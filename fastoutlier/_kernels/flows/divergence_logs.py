"""Logarithms in plain arithmetic, which LLVM turns into vector code as it can't the C library's."""

import numpy as np

from fastoutlier._kernels.jit import helper

_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
# The first has so few bits that its multiples are exact.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_SERIES = tuple(2 / power for power in range(21, 1, -2))


@helper
def fill_logs(values: np.ndarray, out: np.ndarray) -> None:
    """The logarithms of positive, normal numbers, to one unit in the last place."""
    for i in range(len(values)):
        # A value is 2**exponent * (1 + f), and log(1 + f) = 2 atanh(s).
        bits = np.float64(values[i]).view(np.int64)
        exponent = (bits - _ROOT_HALF_BITS) >> 52
        f = np.int64(bits - (exponent << 52)).view(np.float64) - 1.0
        s = f / (2.0 + f)
        z = s * s
        even = odd = 0.0  # two sums halve the chain of dependent steps
        for term in range(0, len(_SERIES), 2):
            even, odd = even * (z * z) + _SERIES[term], odd * (z * z) + _SERIES[term + 1]
        half, twos = 0.5 * f * f, np.float64(np.int32(exponent))
        small = s * (half + z * (even * z + odd)) + twos * _LN2_LOW
        out[i] = twos * _LN2_HIGH - ((half - small) - f)
