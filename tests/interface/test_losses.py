"""Tests the interface check itself, with changes planted in the released lists."""

import pytest
from interface.losses import check_list, losses
from support.paths import ROOT

RELEASED = ROOT / "tests/release/8bf92d9/interface"

# Each is a list, a part of its text, and a replacement in which @ stands for that part.
LOSSES = [
    ("c", "  int32_t code\n", ""),
    ("c", "  int32_t code\n", "  int32_t kind\n@"),
    ("c", "  int32_t fp16\n  int32_t mode\n", "  int32_t mode\n  int32_t fp16\n"),
    ("c", "  int32_t id\n", "@  int32_t flags\n"),
    ("c", "LOADCOMBINE_VOCAB = 1", "LOADCOMBINE_VOCAB = 2"),
    ("c", "can_use_cuda(int32_t device)", "can_use_cuda(int64_t device)"),
    ("c", "can_use_cuda(int32_t device", "@, int32_t flags"),
    ("c", "  void* (*allocate)(void* user, size_t bytes)\n", "  void* other\n@"),
    ("cpp", "# loadcombine/loadcombine.h\n", ""),
    ("cpp", "# loadcombine/convert/diff.h\n", "@# loadcombine/convert/other.h\n"),
    ("cpp", "  bool sync = true\n", "  bool sync = false\n"),
    ("cpp", "  bool sync = true\n", "  std::function<bool(int)> filter\n@"),
    ("cpp", "  bool sync = true\n", "struct Other\n@"),
    ("cpp", "  kSafetensors = 1\n", "  kNpz = 1\n  kSafetensors = 3\n"),
    ("cpp", "    kSurplus = 1\n", ""),
    ("cpp", "  bool is_cpu() const\n", "  bool is_cpu()\n"),
    ("cpp", "Vocab(const Vocab& other)", "Vocab(Vocab& other)"),
    ("cpp", "const ConvertOptions& options = {})", "const ConvertOptions& options)"),
    ("cpp", "KeyOf(const Record& record", "@, bool quoted"),
    ("cpp", "  virtual bool is_remote() const\n", "@  virtual int latency() const = 0\n"),
    ("cpp", "  virtual bool is_remote() const", "@ = 0"),
    ("cpp", "SkipTo(std::uint64_t offset", "@, bool exact = true"),
    ("python", "    Reader.metadata\n", ""),
    ("python", "split_words(text)\n", "[loadcombine.words]\n@"),
    ("python", "split_words(text)", "split_words(string)"),
    ("python", "split_words(text)", "split_words(text, /)"),
    ("python", "split_words(text)", "split_words(*, text)"),
    ("python", "split_words(text)", "split_words(text, language)"),
    ("python", "split_words(text)", "split_words(text, *, language)"),
    ("python", "enable(mode='auto')", "enable(strict=False, mode='auto')"),
    ("python", "enable(mode='auto')", "enable(mode='copy')"),
    ("python", "enable(mode='auto')", "enable(mode)"),
    ("python", " navec=None,", ""),
    ("python", "(source, **options)", "(source)"),
    ("python", "NotFoundError(Error, FileNotFoundError)", "NotFoundError(Error)"),
    ("python", "class SelectedRows", "@, frozen"),
    ("command", "  --navec\n", ""),
    ("command", "  --navec\n", "export IN OUT\n@"),
    ("command", "--device cpu|cuda", "--device cpu"),
    ("command", "diff A B", "@ C"),
    ("command", "  .digest\n", "  .checksum\n"),
]
ADDITIONS = [
    ("c", "  const char* message\n", "@  int32_t kind\n"),
    ("c", "  LOADCOMBINE_MODE_DIRECT = 3\n", "@  LOADCOMBINE_MODE_NEW = 4\nenum\n  NEW = 0\n"),
    ("c", "(loadcombine_error* error)", "(loadcombine_error* failure)"),
    ("cpp", "  std::optional<Index> index\n  Limits limits\n", "@  bool more = false\n"),
    ("cpp", "  bool sync = true\n", "  bool valid() const\n  static constexpr int kMax = 1\n@"),
    ("cpp", "KeyOf(const Record& record)", "KeyOf(const Record& entry)"),
    ("cpp", "KeyOf(const Record& record", "@, bool quoted = false"),
    ("cpp", "AllDataTypes(", "@bool sorted = true"),
    ("cpp", "const ConvertOptions& options = {})", "const ConvertOptions& how = {})"),
    ("cpp", "Read(std::uint64_t offset,", "Read(std::uint64_t position,"),
    ("cpp", "  virtual bool is_remote() const\n", "@  virtual int latency() const\n"),
    ("cpp", "KindOf(const std::filesystem::path& path) const = 0", "@\n  bool is_local() const"),
    ("python", "split_words(text", "@, language='ru', *, threads=0"),
    ("python", "split_words(text", "@=''"),
    ("python", " navec=None,", "@ nested=False,"),
    ("python", "class Error(Exception)\n", "class Error(Exception, Mixin)\n    Error.kind\n"),
    ("command", "--device cpu|cuda", "@|npu"),
    ("command", "  --navec\n", "@  --new\n"),
    ("command", "  .digest\n", "@  .kind\n"),
]


def planted(name, part, replacement):
    text = (RELEASED / name).read_text()
    assert part in text
    return text.replace(part, replacement.replace("@", part), 1).splitlines()


def losses_after(language, part, replacement):
    name = f"{language}.txt"
    released = (RELEASED / name).read_text().splitlines()
    return losses(name, released, planted(name, part, replacement))


@pytest.mark.parametrize("change", LOSSES, ids=repr)
def test_a_loss_is_found(change):
    assert losses_after(*change)


@pytest.mark.parametrize("change", ADDITIONS, ids=repr)
def test_an_addition_is_no_loss(change):
    assert losses_after(*change) == []


def test_pinning_records_an_addition_and_never_a_loss(tmp_path):
    path, released = tmp_path / "c.txt", RELEASED / "c.txt"
    path.write_text(released.read_text())
    grown = planted("c.txt", "  const char* message\n", "@  int32_t kind\n")

    with pytest.raises(AssertionError, match="--pin"):
        check_list(path, [released], grown, pin=False)
    check_list(path, [released], grown, pin=True)
    check_list(path, [released], grown, pin=False)

    with pytest.raises(AssertionError, match="lost int32_t kind"):
        check_list(path, [released], released.read_text().splitlines(), pin=True)
    assert path.read_text().splitlines() == grown


def test_editing_the_pinned_list_does_not_hide_a_loss(tmp_path):
    shrunk = planted("c.txt", "  size_t dropped_tokens\n", "")
    (tmp_path / "c.txt").write_text("\n".join(shrunk))
    with pytest.raises(AssertionError, match="struct loadcombine_value: lost size_t dropped"):
        check_list(tmp_path / "c.txt", [RELEASED / "c.txt"], shrunk, pin=True)
