"""Killing commands at random moments: `python -m tests.kills [KILLS]`. The tests take a few of them.

A moment drawn from the whole run hardly ever falls within the write, so every third kill waits for that to begin.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.reference import path_of

EARLIER = b"the earlier output"
COMMANDS = {
    "fit": ["fit", path_of("pbc"), "--time", "time", "--event", "status", "--no-score"],
    "synthesize": ["synthesize", path_of("gbsg2"), "--rows", "20000", "--set", "scarce=none"],
}


def start(arguments, out, **options):
    command = [sys.executable, "-m", "cohorta", *map(str, arguments), "--out", str(out)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, **options)


def content(path):
    """With a model file's header in one order, since its entries come in any."""
    whole = path.read_bytes()
    end = 8 + int.from_bytes(whole[:8], "little") if path.suffix == ".cohorta" else 0
    return bytes(sorted(whole[:end])) + whole[end:]


def kill_often(arguments, folder, kills):
    """How often the old output and the new one were left. Anything else raises."""
    out, rng, left = folder / ("out.cohorta" if arguments[0] == "fit" else "out.csv"), random.Random(0), Counter()
    began = time.monotonic()
    with start(arguments, out) as process:
        assert process.wait() == 0
    seconds, new = time.monotonic() - began, content(out)
    for kill in range(kills):
        out.write_bytes(EARLIER)
        before = set(os.listdir(folder)) | {f"{out.name}.resume"}  # noqa: PTH208
        with start(arguments, out) as process:
            if kill % 3:
                time.sleep(rng.uniform(0, seconds))
            else:
                while process.poll() is None and set(os.listdir(folder)) <= before and out.read_bytes() == EARLIER:  # noqa: PTH208
                    time.sleep(0.0002)
                time.sleep(rng.choice([0, 0.001, 0.1]) * rng.random())
            process.kill()
        assert out.read_bytes() == EARLIER or content(out) == new
        left["old" if out.read_bytes() == EARLIER else "new"] += 1
    left["killed while writing"] = len(list(folder.glob(".cohorta-*.part")))
    return left


if __name__ == "__main__":
    for name, arguments in COMMANDS.items():
        with tempfile.TemporaryDirectory() as folder:
            print(name, dict(kill_often(arguments, Path(folder), int(sys.argv[1]) if sys.argv[1:] else 30)), flush=True)
