import itertools
import os
import pickle

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import cohorta as co
from cohorta import store
from cohorta.files import atomic_write
from tests import fuzz_model_files
from tests.fuzz_model_files import signed
from tests.models import MODELS
from tests.sample_models import CHECKED, FOLDER, GENERATORS, predictions

SAMPLE = FOLDER / "savae-v1.cohorta"


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.cohorta")), ids=lambda path: path.stem)
def test_files_of_every_released_version_predict_what_they_did(path):
    model = co.load(path)
    np.testing.assert_allclose(predictions(model).ravel(), np.loadtxt(path.with_suffix(".txt")), atol=1e-7)
    assert repr(model).startswith(type(model).__name__)


@pytest.mark.parametrize("name", MODELS | GENERATORS | CHECKED)
def test_every_model_has_a_sample_file(name):
    assert (FOLDER / f"{name}-v{store.FORMAT_VERSION}.cohorta").exists()


def test_values_come_back_as_they_were(tmp_path):
    transposed = np.arange(6.0).reshape(2, 3).T
    value = {"a": (1, None, np.inf, ["array", "0"]), 2: transposed, "f": pd.DataFrame({"x": ["p", "q"], "y": [1, 2]})}
    store.save(value, tmp_path / "v")
    back = store.load(tmp_path / "v", lambda name: None)
    assert back["a"] == value["a"]
    np.testing.assert_array_equal(back[2], transposed)
    assert back["f"].to_dict() == value["f"].to_dict()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-9], "cut short"),
        (lambda content: b"", "not a cohorta model"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "altered"),
        (lambda content: content.replace(b"weibull", b"weibulk"), "altered"),
        (lambda content: content.replace(b'"version":"1"', b'"version":"9"'), "version 9.*Upgrade"),
        (lambda content: pickle.dumps(os.getcwd), "not a cohorta model"),
        (lambda content: safetensors.numpy.save({"a": np.zeros(1)}), "not a cohorta model"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, damage, message):
    (tmp_path / "m").write_bytes(damage(SAMPLE.read_bytes()))
    with pytest.raises(co.ModelFileError, match=message):
        co.load(tmp_path / "m")


@pytest.mark.parametrize(
    "content",
    [
        signed(["dict", [[["object", ["Column", {}]], 1]]]),  # A key whose hash needs attributes that it lacks.
        signed(["frame", ["list", [["object", ["Frozen", {}]], ["array", "9"]]]]),
        signed(["float", 10**400]),
        signed("[" * 100_000),
        signed(["object", ["CoxPH", {"predict": ["class", "CoxPH"]}]]),
        signed(["object", ["CoxPH", {"_rules": 1}]]),
        signed(["class", "read_table"]),
        signed(["list", [["array", "0"]] * 2], {"0": np.zeros(9)}),
        signed(1, version="0"),
    ],
    ids=itertools.count(),
)
def test_a_right_checksum_does_not_make_nonsense_load(tmp_path, content):
    (tmp_path / "m").write_bytes(content)
    with pytest.raises(co.ModelFileError):
        co.load(tmp_path / "m")


def test_fuzzed_files_load_or_are_refused(tmp_path):
    loaded = [fuzz_model_files.attempt(seed, tmp_path) for seed in range(300)]
    assert 0 < sum(loaded) < len(loaded) / 2


def test_only_registered_classes_are_built(tmp_path, monkeypatch):
    @store.register
    class Mine:
        pass

    store.save(Mine(), tmp_path / "m")
    monkeypatch.delitem(store._CLASSES, "user.Mine")
    with pytest.raises(co.ModelFileError, match="needs the class 'Mine'"):
        co.load(tmp_path / "m")


@pytest.mark.parametrize(
    ("failure", "raised"), [(KeyboardInterrupt, KeyboardInterrupt), (OSError(28, "full"), co.OutputError)]
)
def test_a_failed_write_leaves_the_earlier_file(tmp_path, failure, raised):
    def write():
        with atomic_write(tmp_path / "out") as file:
            file.write(b"half")
            raise failure

    (tmp_path / "out").write_text("earlier")
    with pytest.raises(raised):
        write()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "earlier")]
