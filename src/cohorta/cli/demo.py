"""`cohorta demo`."""

import shlex
from pathlib import Path

from cohorta.cli.console import say
from cohorta.errors import OutputError

_PATIENTS = 6


def demo(folder: Path = Path("cohorta-demo"), /) -> None:
    """Fit SAVAE to a bundled breast-cancer trial and draw six patients' curves.

    Args:
        folder: Where to put the table, the model and the figure; cohorta-demo by default.
    """
    from cohorta import datasets
    from cohorta.cli import app
    from cohorta.table.write import write_table

    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    trial, patients, model, curves = (
        folder / name for name in ("gbsg2.csv", "new-patients.csv", "gbsg2.cohorta", "curves.png")
    )
    table = datasets.gbsg2()
    table.insert(0, "id", range(1, len(table) + 1))
    parts = {trial: table.iloc[_PATIENTS:], patients: table.iloc[:_PATIENTS].drop(columns=["time", "cens"])}
    for path, part in parts.items():
        if not path.exists():  # The user may have edited it.
            write_table(part, path)

    say("GBSG2 breast-cancer trial (Schumacher et al. 1994): days until recurrence or death.")
    for command in (
        ["fit", str(trial), "--time", "time", "--event", "cens", "--censored", "0", "--out", str(model)],
        ["predict", str(model), str(patients), "--times", "365,1825", "--plot", str(curves)],
    ):
        say()
        say(f"$ cohorta {shlex.join(command)}")
        app(command, exit_on_error=False, print_error=False)
