"""Fuzzing the model file's loader: `python -m tests.fuzz_model_files [SECONDS] [FIRST_SEED]`.

A file whose bytes were damaged must be refused, or load as the model that was saved. A file that was altered and given
a matching checksum must be refused or load: the checksum is no signature. Any other exception is a finding.
"""

import json
import random
import sys
import tempfile
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

import cohorta as co
from cohorta import store
from tests.sample_models import FOLDER

SAMPLES = sorted(FOLDER.glob("*.cohorta"))
NAMES = ["load", "metrics", "read_table", "CoxPH", "Column", "Estimator", "SurvivalModel", "Frozen", "os.system", ""]
KEYS = ["__class__", "__dict__", "_rules", "predict", "get_params", "schema_", "n_features_in_", "name", ""]
TAGS = ["float", "array", "labels", "list", "tuple", "dict", "frame", "class", "object", "pickle"]
ATOMS = [None, True, 0, -1, 10**400, 1e308, "0", "nan", "\0", "\ud800", [], {}, *NAMES]
DTYPES = [b"BF16", b"F8_E4M3", b"F4", b"C64", b"BOOL", b"U64", b"F16", b"I8"]


@cache
def parts(path):
    with safetensors.safe_open(path, framework="numpy") as file:
        return file.metadata(), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def signed(document, arrays=None, **entries):
    """A model file with a right checksum around any JSON."""
    text, arrays = document if isinstance(document, str) else json.dumps(document), arrays or {}
    metadata = {"format": "cohorta", "version": "1", "model": text, "sha256": store._digest(text, arrays)}
    return safetensors.numpy.save(arrays, metadata | entries)


def _invented(rng, depth=0):
    if depth > 3 or rng.random() < 0.3:
        return rng.choice(ATOMS)
    several = [_invented(rng, depth + 1) for _ in range(rng.randrange(4))]
    return rng.choice(
        [
            [rng.choice(TAGS), _invented(rng, depth + 1)],
            [rng.choice(TAGS), several],
            ["array", str(rng.randrange(5))],
            ["frame", ["dict", [[str(place), item] for place, item in enumerate(several)]]],
            ["object", [rng.choice([*NAMES, *sorted(store._CLASSES)]), {rng.choice(KEYS): item for item in several}]],
        ]
    )


def _places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from _places(node[key])


def altered(rng, path):
    metadata, arrays = parts(path)
    root, arrays = [json.loads(metadata["model"])], dict(arrays)
    places = list(_places(root))
    for holder, key in rng.sample(places, rng.randint(1, 3)):
        other, at = rng.choice(places)
        tagged = [rng.choice(TAGS), json.loads(json.dumps(other[at]))]
        holder[key] = rng.choice([_invented(rng), tagged, tagged[1]])
    if rng.random() < 0.3:
        shape = rng.choice([(), (0,), (0, 2**40), (3, 3), (1,) * 9])
        arrays[rng.choice(sorted(arrays))] = np.zeros(shape, rng.choice(["?", "u1", "f2", "f8"]))
    return signed(root[0], arrays)


def damaged(rng, path):
    content = bytearray(path.read_bytes())
    end = 8 + int.from_bytes(content[:8], "little")
    if rng.random() < 0.3:  # A header that still parses.
        old = rng.choice([b'"F32"', b'"F64"', b'"I64"', b'"1"', b'"sha256"', b'"shape":['])
        new = rng.choice([b'"%s"' % rng.choice([*DTYPES, b"0", b"-1", b"1.0", b" 1", b"9" * 5000]), old + b"1,"])
        header = bytes(content[8:end]).replace(old, new, 1)
        return len(header).to_bytes(8, "little") + header + content[end:]
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(rng.choice([8, end, len(content) or 1]))
        content[at : at + rng.choice([0, 1, 1, 1, 8, 2**30])] = rng.randbytes(rng.choice([0, 1, 1, 8]))
    return bytes(content)


@cache
def fingerprint(path):
    return store.fingerprint(co.load(path))


def attempt(seed, folder):
    """Whether the file of this seed loaded."""
    rng = random.Random(seed)
    sample, change = rng.choice(SAMPLES), rng.choice([damaged, altered])
    expected = [fingerprint(path) for path in SAMPLES][SAMPLES.index(sample)]  # This also registers every class.
    (path := folder / "fuzzed.cohorta").write_bytes(change(rng, sample))
    try:
        model = co.load(path)
    except co.ModelFileError:
        return False
    assert change is altered or store.fingerprint(model) == expected
    return True


def main(seconds=600, seed=0):
    warnings.simplefilter("error")
    end, counts, findings = time.monotonic() + seconds, [0, 0], {}
    with tempfile.TemporaryDirectory() as folder:
        while time.monotonic() < end:
            try:
                counts[attempt(seed, Path(folder))] += 1
            except Exception as error:
                if findings.setdefault(kind := f"{type(error).__name__}: {str(error)[:40]}", seed) == seed:
                    print(f"Seed {seed}: {kind}", flush=True)
            seed += 1
    print(f"{counts[0]:,} files refused, {counts[1]:,} loaded, {len(findings)} kinds of finding.")
    return len(findings)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
