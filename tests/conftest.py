import os
import signal

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell has background jobs ignore it, and tests send it.


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test runs in its own folder, from the same global random state."""
    monkeypatch.chdir(tmp_path)
    np.random.seed(0)
