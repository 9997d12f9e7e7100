import pytest
import released_surface


@pytest.fixture(scope="session")
def released_inputs(tmp_path_factory):
    return released_surface.write_inputs(tmp_path_factory.mktemp("inputs"))
