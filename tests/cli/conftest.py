import shlex
from typing import NamedTuple

import pytest

from cohorta.cli import main
from tests.reference import DATA


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder. `{data}` is the test data's folder."""
    monkeypatch.chdir(tmp_path)
    return lambda line: Result(main([word.format(data=DATA) for word in shlex.split(line)]), *capsys.readouterr())
