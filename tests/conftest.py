import os
import random

import pytest
from hypothesis import HealthCheck, settings

# Silent broadcasting between ranks is how a likelihood goes wrong without failing.
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _private_compile_cache(tmp_path_factory):
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(tmp_path_factory.mktemp("compiled"))


@pytest.fixture(autouse=True)
def _seeded_noise(monkeypatch):
    """Differential privacy takes its noise from the system, whatever the seed. Each test gets the same stream."""
    stream = random.Random(0)
    monkeypatch.setattr("secrets.randbits", stream.getrandbits)
    monkeypatch.setattr("secrets.token_bytes", lambda size=None: stream.randbytes(size or 32))
