import json

import pytest
from support.records import Tensor, numpy_dtype


@pytest.fixture
def run(command, tmp_path):
    """Runs the command in `tmp_path`."""
    return lambda *arguments, **options: command(*arguments, cwd=tmp_path, **options)


@pytest.fixture
def read(run, tmp_path):
    """A model's tensors by name, by way of `convert`. `verify` must come to the same values."""

    def json_of(*arguments, **options):
        return json.loads(run(*arguments, "--json", **options).stdout)

    def tensors_of(model, *arguments, converting=(), **options):
        run("convert", model, "read.out", *arguments, *converting, **options)
        if not converting:
            direct = json_of("verify", model, *arguments, **options)
            assert direct["digest"] == json_of("verify", "read.out")["digest"]
        file = (tmp_path / "read.out").read_bytes()
        return {
            entry["name"]: Tensor(
                numpy_dtype(entry["dtype"]).name,
                entry["shape"],
                file[entry["offset"] : entry["offset"] + entry["bytes"]],
            )
            for entry in json_of("inspect", "read.out")["entries"]
        }

    return tensors_of


@pytest.fixture
def refusal(run, tmp_path):
    """What `convert` says of a model that it must refuse, leaving nothing behind."""

    def message_for(model, *arguments, out="refused.out", **options):
        if isinstance(model, bytes):
            (tmp_path / "bad").write_bytes(model)
            model = "bad"
        before = set(tmp_path.iterdir())
        message = run("convert", model, out, *arguments, status=1, **options).stderr.decode()
        assert set(tmp_path.iterdir()) == before
        return message

    return message_for
