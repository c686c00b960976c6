from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).resolve().parents[3]


@pytest.fixture
def normal():
    random = np.random.default_rng(1)
    return lambda *shape: random.standard_normal(shape, np.float32)
