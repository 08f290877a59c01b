"""What the command costs on a small table, beyond the imports that it cannot do without.

python -m benchmarks.start_up
"""

import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.speed.tables import registry
from benchmarks.timing import print_header, print_row, seconds

_TABLE_LIBRARIES = "import pandas, pyarrow.csv, sklearn.base"
LIBRARIES = {"savae": f"{_TABLE_LIBRARIES}, jax, equinox", "cox": _TABLE_LIBRARIES}
REPEATS = 5


def main(folder: Path) -> None:
    cache = folder / "compiled"
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}

    def python(*words: str) -> float:
        options = {"cwd": folder, "env": environment, "check": True, "capture_output": True}
        return seconds(partial(subprocess.run, [sys.executable, *words], **options))

    def command(line: str) -> tuple[float, int]:
        """Its seconds, and how many programs it compiled."""
        before = len(list(cache.glob("*")))
        return python("-m", "cohorta", *line.split()), len(list(cache.glob("*"))) - before

    print_header(["Model", "First fit, s", "Compiled", "Next fit, s", "Compiled", "Predict, s", "Imports, s", "Ratio"])
    for name, (rows, columns) in {"first": (500, 26), "next": (800, 30)}.items():
        registry(rows, columns, rows).drop(columns="cause").to_csv(folder / f"{name}.csv", index=False)
    for model, imports in LIBRARIES.items():
        fits = [
            command(f"fit {name}.csv --time time --event event --model {model} --out m") for name in ("first", "next")
        ]
        pairs = [(command("predict m next.csv --times 365,730")[0], python("-c", imports)) for _ in range(REPEATS)]
        predicting, importing = map(statistics.median, zip(*pairs, strict=True))
        print_row([model, *fits[0], *fits[1], predicting, importing, predicting / importing])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
