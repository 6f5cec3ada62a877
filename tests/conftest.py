import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    """No test may touch the models that the user keeps."""
    monkeypatch.setenv("DEEPFM_HOME", str(tmp_path / "home"))
