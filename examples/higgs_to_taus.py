"""The H to tau tau study of RooStatsCms (2008): hybrid toys, -2 ln Q, and the cross-section factor at CLs = 0.05."""

import sys

import templfit

SIGNALS = {115: 1.6, 125: 1.4, 135: 1.1, 145: 0.6}
BACKGROUND = 45.2


def model(signal):
    def uncertain(name, size):
        return {"name": name, "type": "normsys", "data": {"hi": 1 + size, "lo": 1 - size}, "interpolation": "linear"}

    factor = {"name": "factor", "type": "normfactor", "data": None}
    samples = [
        {"name": "signal", "data": [signal], "modifiers": [factor, uncertain("signal", 0.12)]},
        {"name": "background", "data": [BACKGROUND], "modifiers": [uncertain("background", 0.3)]},
    ]
    # The Gaussian of the background ends where the yield reaches zero. The study had no data; 45 is the median.
    config = {"poi": "factor", "parameters": [{"name": "background", "bounds": [[-1 / 0.3, 5]]}]}
    return templfit.load(
        {
            "channels": [{"name": "taus", "samples": samples}],
            "observations": [{"name": "taus", "data": [45]}],
            "measurements": [{"name": "study", "config": config}],
            "version": "templfit-1",
        }
    ).model()


def limits(toys):
    options = {"toys": toys, "ensemble": "hybrid", "test_stat": "lep"}
    return {mass: templfit.upper_limit(model(signal), seed=mass, **options) for mass, signal in SIGNALS.items()}


if __name__ == "__main__":
    print("mass      -2 sigma      -1 sigma        median      +1 sigma      +2 sigma")
    for mass, limit in limits(int(sys.argv[1]) if len(sys.argv) > 1 else 250_000).items():
        pairs = zip(limit.expected, limit.expected_errors, strict=True)
        print(f"{mass} ", *(f"{value:6.1f} +- {error:3.1f}" for value, error in pairs))
