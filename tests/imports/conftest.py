import pytest
from import_rigs import Packages


@pytest.fixture
def packages(site):
    return Packages(site)
