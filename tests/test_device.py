"""The kernel gives the same numbers through another array library."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from array_api_compat import numpy as standard
from models import counting, model_of

import templfit
from templfit.base.device import Device, DeviceArray
from templfit.likelihood.offload import Offloaded
from validation import random_models

SEARCH = Path(__file__).parent.parent / "examples" / "search.json"


@pytest.fixture(params=["array API", "torch", "cuda"])
def device(request):
    if request.param == "array API":
        return Device(standard)
    try:
        return Device.named(request.param)
    except templfit.InputError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("seed", range(8))
def test_values_and_newton_steps_equal_numpys(device, seed):
    model = model_of(random_models.extended(seed))
    rng, data = np.random.default_rng(seed), model.data()
    x = np.clip(
        model.parameters.inits + rng.normal(0, 0.1, (3, model.parameters.size)), model.parameters.low + 0.01, None
    )

    def numbers(likelihood):
        point = likelihood.evaluate(x, data, 0.01 * (seed % 2))
        found = [point.value, point.gradient(), *point.scan_suspects()]
        for gradient, curvature in (point.derivatives(True), point.steering()):
            inverse = curvature.factorise(1 + np.abs(curvature.diagonal))
            found += [inverse.definite, inverse.solve(gradient[..., None])[inverse.definite]]
        return found

    with np.errstate(all="ignore"):
        for there, here in zip(numbers(Offloaded(model, device)), numbers(model), strict=True):
            assert there == pytest.approx(here, rel=1e-8, abs=1e-10)


def test_toys_and_scans_equal_numpys_and_matrices_stay_on_the_device(device, monkeypatch):
    model, fetched, fetch = model_of(SEARCH), [], DeviceArray.__array__
    monkeypatch.setattr(
        DeviceArray, "__array__", lambda own, *rest, **keys: fetched.append(own.size) or fetch(own, *rest, **keys)
    )
    there, here = (templfit.hypotest(model, toys=50, device=own) for own in (device, "cpu"))
    assert there.toys["signal"] == pytest.approx(here.toys["signal"], abs=1e-4)
    assert 0 < max(fetched) <= 50 * 25 * model.parameters.size
    there, here = (templfit.scan(model, ["mu", "norm_top"], points=5, device=own) for own in (device, "cpu"))
    assert there.twice_delta_nll == pytest.approx(here.twice_delta_nll, abs=1e-4)


@pytest.mark.skipif(find_spec("cupy") or find_spec("torch"), reason="a GPU library is installed")
def test_a_missing_library_is_named():
    with pytest.raises(templfit.InputError, match="pip install"):
        templfit.hypotest(model_of(counting(5, 1, 5)), toys=10, device="cuda")
