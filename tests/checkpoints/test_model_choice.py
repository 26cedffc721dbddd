"""Which file is the model, in a folder and in a partly filled Hugging Face cache."""

import json

import numpy as np
import pytest
from safetensors.numpy import save

COMMIT = "a" * 40
USUAL = [
    name + end
    for name in (
        "model.safetensors",
        "pytorch_model.bin",
        "model_state.pdparams",
        "diffusion_pytorch_model.safetensors",
    )
    for end in ("", ".index.json")
]


def fill(folder, names):
    """Each file has one tensor, which is named like the file."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / name).write_bytes(save({name: np.float32([1])}))


@pytest.fixture
def choice(run):
    """The file that is read, and the warnings."""

    def choose(model, **options):
        result = run("inspect", "--json", model, **options)
        (entry,) = json.loads(result.stdout)["entries"]
        return entry["name"], result.stderr.decode()

    return choose


@pytest.fixture
def cache(tmp_path):
    """Lays out o/m as huggingface_hub does, and returns the environment."""

    def lay_out(cached, absent=(), listed=None):
        repository = tmp_path / "cache/models--o--m"
        fill(repository / "snapshots" / COMMIT, cached)
        fill(repository / ".no_exist" / COMMIT, absent)
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text(COMMIT)
        if listed:
            (repository / "trees").mkdir()
            tree = {"format_version": 1, "files": {name: {"size": 1} for name in listed}}
            (repository / f"trees/{COMMIT}.json").write_text(json.dumps(tree))
        return {"HF_HUB_CACHE": str(tmp_path / "cache")}

    return lay_out


@pytest.mark.parametrize(
    ("names", "warning"),
    [
        (["model.safetensors", "model.fp16.safetensors", "vae.safetensors", "model.onnx"], ""),
        (["diffusion_pytorch_model.bin", "diffusion_pytorch_model.fp16.safetensors"], ""),
        (["adapter_model.safetensors", "adapter_model.bin", "optimizer.safetensors"], ""),
        (["best.pt", "best.onnx", "training_args.pt", "scheduler.pdparams"], ""),
        (["model.fp16.safetensors", "pytorch_model.fp16.bin"], "that of a variant"),
        (["pytorch_model.fp16.bin"], "that of a variant"),
        (["vae.safetensors"], "a variant or a component"),
        (["vae.safetensors", "model_index.json"], "a diffusers pipeline"),
        (["speaker.pt", "model.gguf"], "model.gguf (GGUF)"),
        (["extra.pt", "model.safetensors.part"], "an unfinished download"),
    ],
)
def test_the_first_file_is_a_folders_model(choice, tmp_path, names, warning):
    fill(tmp_path / "m", names)
    chosen, printed = choice("m")
    assert chosen == names[0]
    assert warning in printed if warning else not printed


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["vae.safetensors", "model.fp16.safetensors"], "more than one model"),
        (["model.bf16.safetensors", "model.fp16.safetensors"], "more than one model"),
        (["optimizer.safetensors"], "optimizer.safetensors (a trainer's state)"),
        (["__0_0.distcp", ".metadata"], "a distributed checkpoint"),
    ],
)
def test_a_folder_with_no_clear_model(refusal, tmp_path, names, cause):
    fill(tmp_path / "m", names)
    assert cause in refusal("m")


@pytest.mark.parametrize(
    "index",
    [
        "model.safetensors.index.fp16.json",
        "model.safetensors.fp16.index.json",
        "model.fp16.safetensors.index.json",
    ],
)
def test_a_variants_index(choice, tmp_path, index):
    shard = "model.fp16-00001-of-00001.safetensors"
    fill(tmp_path / "m", [shard])
    (tmp_path / "m" / index).write_text(json.dumps({"weight_map": {shard: shard}}))
    assert choice("m")[0] == shard


@pytest.mark.parametrize(
    ("file", "records", "warning"),
    [
        ("model.safetensors", {}, ""),
        ("pytorch_model.bin", {"absent": USUAL[:2]}, ""),
        ("pytorch_model.bin", {"listed": ["pytorch_model.bin", "x/model.safetensors"]}, ""),
        ("best.pt", {"absent": USUAL}, ""),
        ("best.pt", {"listed": ["best.pt"]}, ""),
        ("pytorch_model.bin", {}, "may hold only part"),
        ("pytorch_model.bin", {"listed": USUAL[:3:2]}, "lacks model.safetensors, so"),
        ("best.pt", {}, "so best.pt is read; to download the rest, run `hf download o/m`"),
        ("best.pt", {"listed": ["best.pt", "last.pt"]}, "lacks last.pt"),
        ("best.pt", {"listed": ["best.pt", "inference.pdiparams"]}, "lacks inference.pdiparams"),
        ("model.fp16.safetensors", {"absent": USUAL}, "that of a variant"),
        ("ae.safetensors", {}, "so ae.safetensors is read"),
    ],
)
def test_a_snapshot_that_is_read(choice, cache, file, records, warning):
    chosen, printed = choice("o/m", env=cache([file], **records))
    assert chosen == file
    assert warning in printed if warning else not printed


@pytest.mark.parametrize(
    ("file", "records"),
    [
        ("vae.safetensors", {}),
        ("model.fp16.safetensors", {}),
        ("model.fp16.safetensors", {"absent": USUAL[2:]}),
        ("style.safetensors", {"listed": ["style.safetensors", "model.safetensors"]}),
    ],
)
def test_a_snapshot_without_its_model(choice, refusal, cache, file, records):
    env = cache([file], **records)
    message = refusal("o/m", env=env)
    assert "lacks model.safetensors" in message
    assert "`hf download o/m`" in message
    assert choice(f"o/m:{file}", env=env) == (file, "")


@pytest.mark.parametrize("file", ["vae.safetensors", "model.fp16.safetensors"])
def test_a_repository_that_was_downloaded_whole_may_hold_only_a_component(choice, cache, file):
    chosen, printed = choice("o/m", env=cache([file, ".gitattributes"]))
    assert chosen == file
    assert "may hold only part" in printed


def test_names_of_any_script_are_found_and_quoted(choice, refusal, cache):
    env = cache(["模型 1.safetensors"])
    assert choice("o/m:模型 1.safetensors", env=env)[0] == "模型 1.safetensors"
    assert r"`hf download o/m 'it'\''s 二.pt'`" in refusal("o/m:it's 二.pt", env=env)


@pytest.mark.parametrize("root", ["$HOME/cache", "${HOME}/cache", "~/$REST", "$HOME/${REST}"])
def test_variables_in_the_caches_path_are_expanded(choice, cache, tmp_path, root):
    cache(["model.safetensors"])
    env = {"HF_HUB_CACHE": root, "HOME": str(tmp_path), "REST": "cache"}
    assert choice("o/m", env=env)[0] == "model.safetensors"


def test_a_variable_that_is_not_set_stays(refusal):
    assert "/$UNSET/${OPEN/$/hub/" in refusal("o/m", env={"HF_HOME": "/$UNSET/${OPEN/$"})
