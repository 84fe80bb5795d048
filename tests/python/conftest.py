"""The tests run in the interpreter, and on whatever GPU the library finds: the emulated one under
`make python-tests`, and a real one under `make test-gpu`."""

import hierrt
import pytest


@pytest.fixture
def gpu():
    if not hierrt.gpu_ready():
        pytest.skip("there is no GPU, real or emulated")


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    if request.param == "gpu":
        request.getfixturevalue("gpu")
    return request.param
