"""Hub names, in caches that are laid out by hand. tests/hub has a real one."""

import numpy as np
import pytest
from safetensors.numpy import save
from support.records import tensors_of
from support.torch_files import state_dict, zip_file

MAIN, OLD = "a" * 40, "b" * 40
NEW_ARRAYS, OLD_ARRAYS = {"w": np.float32([1])}, {"w": np.float32([2])}


def fill(cache):
    """As huggingface_hub does, with one blob linked onward out of the model's folder."""
    model = cache / "models--org--name"
    files = {
        cache / "blobs/shared": save(NEW_ARRAYS),
        model / "blobs/2.incomplete": b"",
        model / "refs/main": MAIN.encode(),
        model / "refs/refs/pr/1": OLD.encode() + b"\n",
        model / f"snapshots/{MAIN}/pytorch_model.bin": zip_file(state_dict(OLD_ARRAYS)),
        model / f"snapshots/{OLD}/pytorch_model.bin": zip_file(state_dict(OLD_ARRAYS)),
        model / f"snapshots/{OLD}/part/model.safetensors": save(NEW_ARRAYS),
    }
    for path, data in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    (model / "blobs/1").symlink_to("../../blobs/shared")
    (model / f"snapshots/{MAIN}/model.safetensors").symlink_to("../../blobs/1")
    return model


@pytest.fixture
def env(tmp_path):
    fill(tmp_path / "cache")
    return {"HF_HUB_CACHE": str(tmp_path / "cache")}


@pytest.mark.parametrize(
    ("name", "arrays"),
    [
        ("org/name", NEW_ARRAYS),
        ("hf:org/name@main", NEW_ARRAYS),
        ("org/name:pytorch_model.bin", OLD_ARRAYS),
        ("org/name@refs/pr/1", OLD_ARRAYS),
        (f"org/name@{OLD}", OLD_ARRAYS),
        (f"org/name@{OLD}:part", NEW_ARRAYS),
    ],
)
def test_revisions_and_files(read, env, name, arrays):
    assert read(name, env=env) == tensors_of(arrays)


ROOTS = {
    "HF_HUB_CACHE": "",
    "HUGGINGFACE_HUB_CACHE": "",
    "HF_HOME": "hub",
    "XDG_CACHE_HOME": "huggingface/hub",
    "HOME": ".cache/huggingface/hub",
}


@pytest.mark.parametrize("variable", ROOTS)
def test_each_variable_comes_before_the_later_ones(run, tmp_path, variable):
    later = [*ROOTS][[*ROOTS].index(variable) :]
    fill(tmp_path / variable / ROOTS[variable])
    run("inspect", "org/name", env={each: str(tmp_path / each) for each in later})


def test_the_cache_is_not_written_through_its_links(refusal, env):
    link = f"cache/models--org--name/snapshots/{MAIN}/model.safetensors"
    assert "must not change" in refusal("org/name", out=link, env=env)


def test_a_local_model_comes_first(read, env, tmp_path):
    (tmp_path / "org").mkdir()
    (tmp_path / "org/name").write_bytes(save(OLD_ARRAYS))
    assert read("org/name", env=env) == tensors_of(OLD_ARRAYS)
    assert read("hf:org/name", env=env) == tensors_of(NEW_ARRAYS)


def test_what_is_absent_comes_with_the_place_and_the_command(refusal, env, tmp_path):
    message = refusal("org/other@v2", env=env)
    assert f"{tmp_path}/cache/models--org--other/refs/v2" in message
    assert "`hf download org/other --revision v2`" in message
    model = tmp_path / "cache/models--org--name"
    for file in (model / "snapshots" / MAIN).iterdir():
        file.unlink()
    assert "`hf download org/name`" in refusal("org/name", env=env)
    (model / "refs/main").write_text("../../..")
    assert "the cache is damaged" in refusal("org/name", env=env)


@pytest.mark.parametrize(
    "name", ["org/name@../refs/main", f"org/name:../{OLD}", "org/name:/part", "org/a;b"]
)
def test_what_is_no_hub_name(refusal, env, name):
    assert "hf download" not in refusal(name, env=env)


@pytest.mark.parametrize("name", ["m.pt", "m.bin", "m.onnx", "out/m.safetensor", "out/m.npz"])
def test_a_name_with_a_models_suffix_is_a_path_unless_it_is_marked(refusal, env, name):
    assert "hf download" not in refusal(name, env=env)
    assert f"`hf download {name}`" in refusal(f"hf:{name}", env=env)
