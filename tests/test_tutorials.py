import re
import shlex
from pathlib import Path

import pytest

from cohorta.cli import main

TUTORIALS = Path(__file__).parent.parent / "docs" / "tutorials"
# Something that each one prints, and a file that it leaves.
RESULTS = {
    "predict": ("horTh=yes", "patient.html"),
    "synthesize": ("Wrote 200 synthetic rows", "high-grade.csv"),
    "audit": ("20 fail", "audit.html"),
    "federate": ("Saved this site's SAVAE", "risks.csv"),
}


@pytest.mark.filterwarnings("ignore::cohorta.CohortaWarning")
@pytest.mark.parametrize("page", sorted(TUTORIALS.glob("*.md")), ids=lambda page: page.stem)
def test_a_tutorial_runs_as_written(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            words = [
                str(own) for word in shlex.split(line)[1:] for own in (Path().glob(word) if "*" in word else [word])
            ]
            assert main(words) == 0, capsys.readouterr().err
    printed, file = RESULTS[page.stem]
    assert printed in capsys.readouterr().out
    assert Path(file).stat().st_size
