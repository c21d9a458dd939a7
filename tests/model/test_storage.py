import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import synthlake
from synthlake.errors import ConfigError, DataError
from synthlake.model import storage
from tests.support import people, quick_fit

FORMATS = Path(__file__).parents[1] / "formats"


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


def change_weights(change):
    def damage(folder):
        weights = load_file(folder / "weights.safetensors")
        save_file({name: change(a) for name, a in weights.items()}, folder / "weights.safetensors")

    return damage


def change_json(change):
    def damage(folder):
        about = json.loads((folder / "model.json").read_text())
        change(about)
        (folder / "model.json").write_text(json.dumps(about))

    return damage


def swap_weights(folder):
    method = json.loads((folder / "model.json").read_text())["method"]
    quick_fit(people(), method).save(folder.parent / "other")
    shutil.copy(folder.parent / "other/weights.safetensors", folder)


DAMAGES = {
    "zeroed weights": change_weights(np.zeros_like),
    "NaN weights": change_weights(lambda array: array * np.nan),
    "another fit's weights": swap_weights,
    "an edited ε": change_json(lambda about: about["ledger"].update(epsilon=0.1)),
    "an edited δ": change_json(lambda about: about["ledger"].update(delta=1e-11)),
    "no method": change_json(lambda about: about.pop("method")),
    "a huge code": change_json(
        lambda a: a["domain"]["features"][0]["codes"].__setitem__(0, 10**10)
    ),
}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("method", ["marginals", "privbayes", "dpgan"])
@pytest.mark.parametrize("number", range(1, storage.FORMAT + 1))
def test_a_damaged_or_edited_model_is_refused_by_name(tmp_path, number, method, damage):
    folder = shutil.copytree(FORMATS / f"models-{number}" / method, tmp_path / "model")
    DAMAGES[damage](folder)
    with pytest.raises(DataError, match=f"{folder} is damaged, or was edited"):
        synthlake.load(folder)


def test_the_checksum_covers_every_value_but_not_the_layout_of_the_json(saved):
    about = json.loads((saved / "model.json").read_text())
    (saved / "model.json").write_text(json.dumps(about, indent=2, sort_keys=True))
    assert synthlake.load(saved).method == "dpgan"
    change_json(lambda about: about["ledger"].update(unit="customer"))(saved)
    with pytest.raises(DataError, match="edited"):
        synthlake.load(saved)
