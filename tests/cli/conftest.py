import pytest

from napari_shapefit import cli


@pytest.fixture
def shapefit(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder, and check its status. Returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        found = cli.run(command.split())
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed.err if status else printed.out + printed.err

    return run
