import json

import pytest

from rigloop.cli import main


@pytest.fixture
def cli(capsys):
    """Runs a command with --json, checks its exit code and gives its result."""

    def run(*arguments, code=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([*map(str, arguments), "--json"])
        printed = capsys.readouterr()
        assert stop.value.code == code, printed.err
        return json.loads(printed.out)

    return run
