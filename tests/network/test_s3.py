"""Models on SeaweedFS, through s3fs."""

import numpy as np
import pytest
from support.network.s3_store import s3_store
from support.records import tensors_of

import loadcombine

safetensors = pytest.importorskip("safetensors.numpy")


@pytest.fixture(scope="module")
def store(start, models):
    store = start(s3_store())
    store.upload(models[0], "all")
    return store


def load(store, key, **options):
    options.setdefault("storage_options", store.options)
    return loadcombine.load(f"{store.bucket_url}/{key}", **options)


def test_each_format(store, models, model_path):
    assert tensors_of(load(store, f"all/{model_path}")) == tensors_of(models[1])


def test_a_stream_a_reader_and_the_callers_arrays(store, models):
    url, expected = f"{store.bucket_url}/all/shards", tensors_of(models[1])
    assert tensors_of(dict(loadcombine.stream(url, storage_options=store.options))) == expected
    with loadcombine.open(url, storage_options=store.options) as reader:
        assert tensors_of(dict(reader)) == expected
    target = {name: np.zeros_like(array) for name, array in models[1].items()}
    loadcombine.load_into(target, url, storage_options=store.options)
    assert tensors_of(target) == expected


def test_a_shard_of_each_matrix(store, models):
    matrices = {name: array for name, array in models[1].items() if array.ndim == 2}
    shard = loadcombine.Shard(1, 2, dict.fromkeys(matrices, 0))
    halves = {name: np.split(array, 2)[1] for name, array in matrices.items()}
    assert tensors_of(load(store, "all/paddle", shard=shard)) == tensors_of(models[1] | halves)


def test_a_key_with_characters_that_need_escapes(store, models):
    store.upload(models[0] / "model.safetensors", "a b/é+100%=.safetensors")
    assert tensors_of(load(store, "a b/é+100%=.safetensors")) == tensors_of(models[1])


@pytest.mark.parametrize("url", ["s3://models/all/absent.safetensors", "s3://absent/model.pt"])
def test_a_missing_key_or_bucket(store, url):
    with pytest.raises(loadcombine.NotFoundError, match=url):
        loadcombine.load(url, storage_options=store.options)


def test_a_missing_shard_is_named(store, models):
    store.upload(models[0] / "shards", "incomplete")
    store.direct.rm_file("models/incomplete/model-00002-of-00003.safetensors")
    with pytest.raises(loadcombine.Error, match="model-00002-of-00003"):
        load(store, "incomplete")


@pytest.mark.parametrize("wrong", ["key", "secret"])
@pytest.mark.parametrize("key", ["all/model.safetensors", "all/shards"])
def test_wrong_credentials_are_not_taken_for_a_missing_file(store, wrong, key):
    code = {"key": "InvalidAccessKeyId", "secret": "SignatureDoesNotMatch"}[wrong]
    with pytest.raises(loadcombine.Error, match=f"s3://models/{key}.*{code}") as raised:
        load(store, key, storage_options=store.options | {wrong: "hunter2"})
    assert not isinstance(raised.value, FileNotFoundError)
    assert "hunter2" not in str(raised.value)


def test_an_object_replaced_in_mid_load_never_gives_a_mixture(store, tmp_path):
    old, new = ({f"w{i}": np.full(1 << 16, v + i, np.float32) for i in range(16)} for v in (0, 99))

    def put(arrays):
        safetensors.save_file(arrays, tmp_path / "model")
        store.upload(tmp_path / "model", "replaced")

    put(old)
    with store.link.midway(1 << 20, lambda: put(new)):
        try:
            outcome = tensors_of(load(store, "replaced", threads=1))
        except loadcombine.Error as error:
            outcome = error.kind
    # If every request was made before the change, the old object is a right result.
    assert outcome in ("changed", tensors_of(old))
    assert tensors_of(load(store, "replaced")) == tensors_of(new)
