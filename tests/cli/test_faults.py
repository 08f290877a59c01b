"""Kills, full disks and outputs that would replace an input."""

import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests import kills
from tests.models import MODELS
from tests.reference import DATA, path_of

linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and devices")
GENERATE = ["synthesize", DATA / "models/vaebgm-thesis-v1.cohorta", "--rows"]


def test_a_kill_leaves_the_old_output_or_the_new_one(tmp_path):
    left = kills.kill_often([*kills.COMMANDS["fit"], "--model", "cox", "--missing", "complete"], tmp_path, 2)
    assert left["old"] + left["new"] == 2


@linux
def test_a_polite_kill_within_the_write_leaves_only_the_old_output(tmp_path):
    (out := tmp_path / "out.csv").write_bytes(kills.EARLIER)
    with kills.start([*GENERATE, 10**8], out) as process:
        while process.poll() is None and len(list(tmp_path.iterdir())) < 2:
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
        assert (process.stderr.read().startswith(b"Error: Interrupted."), process.wait()) == (True, 130)
    assert (list(tmp_path.iterdir()), out.read_bytes()) == ([out], kills.EARLIER)


@linux
@pytest.mark.parametrize("out", ["p.csv", "p.csv.gz", "p.xlsx", "p.parquet"])
def test_a_full_disk_leaves_the_old_output(run, out):
    import resource

    Path(out).write_bytes(kills.EARLIER)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        status, _, err = run(
            f"predict {{data}}/models/cox-v1.cohorta {{data}}/clinical/pbc.csv --times 900 --out {out}"
        )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, err.splitlines()[-1]) == (4, f"Error: Cannot write {out}: File too large.")
    assert [(path.name, path.read_bytes()) for path in Path().iterdir()] == [(out, kills.EARLIER)]


@linux
def test_standard_streams_are_guarded_too(tmp_path):
    (table := tmp_path / "t.csv").write_bytes(path_of("pbc").read_bytes())
    command = [sys.executable, "-m", "cohorta", "inspect", "-"]
    for more, target, status, message in [
        (["--save", table], "/dev/null", 2, "already read"),
        ([], "/dev/full", 4, "No space"),
    ]:
        with table.open("rb") as source, Path(target).open("wb") as sink:
            done = subprocess.run([*command, *more], stdin=source, stdout=sink, stderr=subprocess.PIPE, text=True)
        assert (done.returncode, bool(re.fullmatch(f"Error: .*{message}.*\n", done.stderr))) == (status, True)
    assert table.read_bytes() == path_of("pbc").read_bytes()


@pytest.mark.parametrize(("out", "message"), [("link.csv", "already read"), ("t.sav", "does not write"), ("-", "name")])
def test_a_wrong_output_is_refused_before_any_work(run, out, message):
    Path("t.csv").write_text("not read")
    Path("link.csv").hardlink_to("t.csv")
    status, _, err = run(f"synthesize t.csv --out {out}")
    assert (status, message in err) == (2, True)


def test_a_name_that_no_file_can_have_is_our_error(run):
    assert run(f"inspect {{data}}/clinical/pbc.csv --save {'x' * 300}").status == 4
    assert run(f"inspect {'x' * 300}").status == 2


@pytest.mark.parametrize("name", MODELS)
def test_no_model_predicts_past_its_follow_up_unasked(run, name):
    command = f"predict {{data}}/models/{name}-v1.cohorta {{data}}/clinical/pbc.csv --times 9000"
    assert re.search("from 0 to 4795.*--extrapolate", run(command).err)
    assert run(f"{command} --extrapolate").status == 0
