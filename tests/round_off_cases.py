"""Real values that lie close for their column's size, and copies that differ in a last bit."""

import numpy as np

_RNG = np.random.default_rng(0)
_BURSTS = np.repeat(np.arange(10), 200)[:, None]
_SINGLES = _RNG.normal(5, 1, (500, 3)).astype(np.float32)
_SINGLES[-50:] = np.where(_RNG.random((50, 3)) < 0.5, np.nextafter(_SINGLES[0], 9), _SINGLES[0])

ROUND_OFF_CASES = {
    "bursts": _RNG.normal(size=(2000, 1)) + _BURSTS * 1e9,
    "nanoseconds": 1.7e18 + _BURSTS * 3.6e15 + _RNG.permutation(2000)[:, None] * 1e4,
    "placeholder": np.where(_BURSTS % 4 == 0, 999_999_999, _RNG.random((2000, 1)).round(4) / 100),
    "last bit": _SINGLES,
}
