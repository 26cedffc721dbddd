"""What goes wrong for users, where no other test has it."""

import gzip
import json
import os

import numpy as np
import pytest
from support.indexed import digest, indexed_file, plain_file
from support.paths import OCR_MODELS, ocr_model
from support.records import Tensor, dense_record, json_program, program

RECORDS = [(b"b", Tensor.random("float32", [2])), (b"w", Tensor.random("float32", [40, 30]))]
PROGRAM = program({name: tensor.shape for name, tensor in RECORDS})


@pytest.fixture
def model(tmp_path):
    def write(parameters, its_program=PROGRAM):
        (tmp_path / "m.pdmodel").write_bytes(its_program)
        (tmp_path / "m.pdiparams").write_bytes(parameters)
        return tmp_path

    return write


def test_swapped_files(command, model):
    folder = model(PROGRAM, plain_file(RECORDS))
    assert (
        b"m.pdmodel: this is a parameter file, not a program"
        in command("load", folder, status=1).stderr
    )
    assert (
        b"program, not its parameters" in command("load", folder, "--no-program", status=1).stderr
    )


@pytest.mark.parametrize(
    "name", ["\u6a21\u578b \u76ee\u5f55".encode(), b"\xff\xfe", b"-x\n\x1b[2J"]
)
@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_any_path_opens(command, tmp_path, name, locale):
    folder = tmp_path / os.fsdecode(name)
    folder.mkdir()
    (folder / os.fsdecode(name + b".pdiparams")).write_bytes(plain_file(RECORDS))
    (folder / os.fsdecode(name + b".json")).write_bytes(json_program({"b": [2], "w": [40, 30]}))
    env = {"LC_ALL": locale}
    found = json.loads(command("verify", "--json", folder, env=env).stdout)
    assert found["digest"] == digest(RECORDS)
    assert found["program"].endswith(name.decode(errors="replace") + ".json")
    printed = command("convert", folder, folder / "out", env=env).stdout
    printed += command("load", folder / "absent", env=env, status=1).stderr
    assert printed.decode().replace("\n", "", 2).isprintable()
    assert (folder / "out").read_bytes() == indexed_file(RECORDS)


def test_a_zeroed_tail(command, model):
    def zeroed(file, count):
        return model(file[:-count] + bytes(count))

    assert (
        b"record 1 (w) at offset 32: the header is all zeros"
        in command("verify", zeroed(plain_file(RECORDS), 4826), status=1).stderr
    )
    assert b"record 1 (w)" in command("verify", zeroed(indexed_file(RECORDS), 100), status=1).stderr
    # Within the last payload of a plain file, only the digest shows it.
    assert (
        digest(RECORDS).encode() not in command("verify", zeroed(plain_file(RECORDS), 100)).stdout
    )


@pytest.mark.parametrize("write", [plain_file, indexed_file])
@pytest.mark.parametrize("flags", [[], ["--no-program"]])
def test_padding_from_decryption(command, model, write, flags):
    for count in range(1, 17):
        folder = model(write(RECORDS) + bytes([count]) * count)
        assert b"PKCS#7" in command("load", folder, *flags, status=1).stderr


def test_a_real_model_copied_as_text(command, model):
    folder = ocr_model(OCR_MODELS[2])
    whole, its_program = (
        (folder / f"inference.{s}").read_bytes() for s in ("pdiparams", "pdmodel")
    )
    copies = (
        whole.replace(b"\n", b"\r\n"),
        whole.decode(errors="replace").encode(),
    )
    for copy in copies:
        assert b"text mode" in command("load", model(copy, its_program), status=1).stderr
    assert (
        b"text mode"
        in command("load", model(whole, its_program.replace(b"\n", b"\r\n")), status=1).stderr
    )
    for length in (-9, 100, 300):
        said = command("load", model(whole[:length], its_program), status=1).stderr
        assert b"incomplete" in said
        assert b"text mode" not in said
        assert b"decryption" not in said


ONNX = b"\x08\x08\x12\x07pytorch\x1a\x052.1.0:\x80\x01\n!\n\x05input\x12\x06output"
JSON = json_program({"b": [2], "w": [40, 30]}).decode()


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (ONNX, b"an ONNX model"),
        (JSON.encode("utf-16"), b"UTF-16"),
        (JSON.encode("utf-16-be"), b"UTF-16"),
        (JSON.encode("utf-32"), b"UTF-32"),
        (b"MYFORMAT\1\2\3\4" * 50, b'starts with "MYFORMAT'),
    ],
    ids=["onnx", "utf-16", "utf-16-be", "utf-32", "unknown"],
)
def test_only_what_looks_encrypted_is_called_so(command, model, file, cause):
    for parameters, its_program in ((file, PROGRAM), (plain_file(RECORDS), file)):
        said = command("verify", model(parameters, its_program), status=1).stderr
        assert cause in said
        assert b"be encrypted" not in said


@pytest.mark.parametrize("flip", [1, 4, 128])
def test_an_indexed_vocabulary_with_a_changed_count_is_damaged_and_not_cut(command, flip):
    whole = indexed_file([(b"v", [(b"one", 1), (b"two", 2), (b"three", 3)])])
    changed = whole[:1] + bytes([flip]) + whole[2:]
    said = command("verify", "-", input=changed, status=1).stderr
    assert b"fails its checksum" in said
    assert b"incomplete" not in said
    for length in (40, -3):
        assert b"incomplete" in command("verify", "-", input=whole[:length], status=1).stderr


def test_float16_beside_a_float32_program_is_cast_back_on_request(command, model):
    halves = np.float16([6e-8, np.nan, -65504])
    folder = model(dense_record(Tensor.of(halves)), program({b"w": [3]}))
    assert b"convert --dtype float32" in command("load", folder, status=1).stderr
    assert command("convert", folder, folder, "--dtype", "float32", "--plain").stderr == b""
    restored = np.frombuffer((folder / "m.pdiparams").read_bytes()[-12:], np.float32)
    np.testing.assert_array_equal(restored, halves.astype(np.float32))
    folder = model(dense_record(Tensor.of(np.int32([1, 2, 3]))), program({b"w": [3]}))
    assert b"dtype int32" in command("convert", folder, folder, "--dtype", "fp32", status=1).stderr


def test_a_cast_down_reports_what_overflowed(command, model):
    folder = model(
        dense_record(Tensor.of(np.float32([70000, 1e-40, np.nan]))), program({b"w": [3]})
    )
    result = command("load", folder, "--fp16", "--json")
    assert json.loads(result.stdout)["overflows"] == 1
    assert b"1 value overflowed float16" in result.stderr


def test_a_copy_that_dropped_carriage_returns(command, model):
    noise = np.random.default_rng(0).integers(0, 256, 1 << 21, np.uint8)
    whole, its_program = dense_record(Tensor.of(noise.view(np.float32))), program({b"w": [1 << 19]})
    folder = model(whole.replace(b"\r\n", b"\n"), its_program)
    assert b"text mode" in command("verify", folder, status=1).stderr
    assert b"text mode" not in command("verify", model(whole[:-9], its_program), status=1).stderr


@pytest.mark.parametrize("whole", [PROGRAM, json_program({"b": [2], "w": [40, 30]})])
def test_a_program_that_was_decrypted_badly(command, model, whole):
    def complaint(its_program):
        return command("verify", model(plain_file(RECORDS), its_program), status=1).stderr

    assert b"5 bytes of PKCS#7" in complaint(whole + b"\5" * 5)
    assert b"wrong key" in complaint(bytes(byte ^ 0x9C for byte in whole))
    assert b"C string" in complaint(PROGRAM.split(b"\0")[0])


def test_gzipped_parameters_are_held_to_their_program(command, model):
    folder = model(gzip.compress(plain_file(RECORDS)))
    result = command("verify", folder / "m.pdiparams")
    assert b"as expected by" in result.stdout
    assert b"unpack it for Paddle" in result.stderr
    (folder / "m.pdiparams").unlink()
    (folder / "m.pdiparams.gz").write_bytes(gzip.compress(plain_file(RECORDS[:1])))
    assert b"m.pdmodel expects 2" in command("verify", folder / "m.pdiparams.gz", status=1).stderr
    assert b"m.pdiparams.gz may be that file" in command("verify", folder, status=1).stderr


def test_a_servers_error_in_place_of_the_program(command, tmp_path):
    (tmp_path / "m.pdiparams").write_bytes(plain_file(RECORDS))
    (tmp_path / "m.json").write_text('{"error": "Entry not found"}')
    assert b"m.json is JSON but not a Paddle program" in command("verify", tmp_path).stderr


def test_a_folder_one_level_too_high_or_mistyped(command, tmp_path):
    (tmp_path / "det").mkdir()
    (tmp_path / "det/m.pdiparams").write_bytes(plain_file(RECORDS))
    assert b"models in ./det" in command("verify", ".", cwd=tmp_path, status=1).stderr
    assert b"hub" not in command("verify", "dte", cwd=tmp_path, status=1).stderr


def test_a_cast_model_can_be_described_beside_its_old_program(command, model, inspect):
    folder = model(dense_record(Tensor.of(np.float16([1, 2]))), program({b"w": [2]}))
    assert [(entry["name"], entry["dtype"]) for entry in inspect(folder)] == [("w", "float16")]
    command("diff", folder, folder)
    command("verify", folder, status=1)


def test_too_many_programs_to_try(command, tmp_path):
    for number in range(17):
        (tmp_path / f"{number}.pdmodel").write_bytes(PROGRAM)
    (tmp_path / "w").write_bytes(plain_file(RECORDS))
    assert b"any of 17 programs" in command("load", tmp_path / "w", status=1).stderr
    command("load", tmp_path / "w", "--program", tmp_path / "3.pdmodel")
