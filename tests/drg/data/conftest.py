import pytest


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text, newline="")
        return tmp_path / name

    return write
