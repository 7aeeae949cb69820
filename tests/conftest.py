import json
from pathlib import Path

import pytest

from irtfit.cli import main

REFERENCE = Path(__file__).parent / "reference"
SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the public data in ../shared, which belong to others and are not shipped")
    return SHARED


@pytest.fixture(scope="session")
def in_r():
    """R's results on the files in tests/reference; make_reference.R there made both."""
    return json.loads((REFERENCE / "reference.json").read_text())


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def threads_on_small_data(monkeypatch):
    monkeypatch.setattr("irtfit.parallel._RESPONSES_WORTH_THREADS", 0)


@pytest.fixture(scope="session")
def cases():
    """Small simulated files, each of which shows one hard case."""
    return Path(__file__).parent / "cases"


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        return capsys.readouterr()

    return run
