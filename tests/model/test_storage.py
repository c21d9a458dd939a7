import json
import subprocess
import sys

import pytest

import synthlake
from synthlake.errors import ConfigError, DataError
from tests.support import people, quick_fit


@pytest.fixture
def saved(tmp_path):
    quick_fit(people(), "dpgan").save(tmp_path / "model")
    return tmp_path / "model"


def test_t24_t29_a_new_process_makes_the_same_rows(saved):
    script = (
        "import sys, synthlake; print(synthlake.load(sys.argv[1]).sample(20, 7).to_csv(), end='')"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, saved], text=True)
    assert printed == synthlake.load(saved).sample(20, 7).to_csv()
    assert {file.name for file in saved.iterdir()} == {"model.json", "weights.safetensors"}


def test_t29_an_unknown_format_is_refused(saved):
    about = json.loads((saved / "model.json").read_text())
    (saved / "model.json").write_text(json.dumps(about | {"format": 99}))
    with pytest.raises(DataError, match=r"format 99.*Upgrade"):
        synthlake.load(saved)


def test_t29_adsgan_says_that_it_needs_the_source():
    with pytest.raises(ConfigError, match="Pass the real table"):
        quick_fit(people(200), "adsgan").sample(5)


def test_damage_is_named(saved):
    (saved / "weights.safetensors").write_bytes(b"cut")
    with pytest.raises(DataError, match="damaged"):
        synthlake.load(saved)


def test_saving_replaces_only_a_model_and_only_on_request(saved):
    model = synthlake.load(saved)
    with pytest.raises(DataError, match="already saved"):
        model.save(saved)
    model.save(saved, overwrite=True)
    with pytest.raises(DataError, match="something other than a model"):
        model.save(saved.parent, overwrite=True)
    assert [path.name for path in saved.parent.iterdir()] == ["model"]
