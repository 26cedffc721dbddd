// A pickle of protocol 4: a dict of NumPy arrays. pickle.cc has the names of the operations.
#include "convert/formats/pdparams/pdparams.h"
#include "convert/formats/pickle/pickled_tensor.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine {
namespace {

using std::string_view_literals::operator""sv;

template <typename Integer>
std::string Operation(std::string_view code, Integer operand) {
  return Cat(code, std::string_view(reinterpret_cast<const char*>(&operand), sizeof(operand)));
}

std::string PickledText(std::string_view text) {
  return Cat(Operation("X", static_cast<std::uint32_t>(text.size())), text);
}

// NumPy 2 still reads this name of NumPy 1's, which could not read the new one.
constexpr std::string_view kEmptyArray =
    "cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85"
    "C\1b\x87R"sv;
// The tuple (None, None, None, -1, -1, 0) ends the state of a dtype with no fields.
constexpr std::string_view kEndOfDtypeState = "NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\0tb"sv;

std::string PickledDtype(std::string_view code, bool has_byte_order) {
  return Cat("cnumpy\ndtype\n", PickledText(code), "\x89\x88\x87R(K\3",
             PickledText(has_byte_order ? "<" : "|"), kEndOfDtypeState);
}

// An array's state is (1, shape, dtype, False, bytes).
std::string ArrayHeader(const Record& header, std::string_view code) {
  std::string shape;
  for (const std::int64_t size : header.shape) shape += Operation("\x8a\x08", size);
  return Cat(kEmptyArray, "(K\1(", shape, "t", PickledDtype(code, SizeOf(header.dtype) > 1), "\x89",
             Operation("\x8e", header.bytes));
}

class PickledArrays final : public FormatWriter {
 public:
  PickledArrays(ByteSink& sink, std::map<std::string, std::string> variables)
      : sink_(sink), variables_(std::move(variables)) {}

  absl::Status Begin(const Record& header) override {
    LC_RETURN_IF_ERROR(CheckIsBareTensor(header, ".pdparams"));
    const std::string key = KeyOf(header);
    const std::optional<std::string_view> code = PdparamsCodeOf(header.dtype);
    if (!code) {
      return InvalidArgument(Printable(key), ": Paddle cannot read ", NameOf(header.dtype),
                             " from .pdparams; write safetensors or a combined file");
    }
    if (key.size() > Pickled::kMaxKeptStringBytes || key.ends_with("@@")) {
      return InvalidArgument(Printable(key),
                             ": .pdparams cannot hold this name; rename it with a rule");
    }
    table_ += Cat(PickledText(key),
                  PickledText(variables_.contains(key) ? variables_.at(key) : key), "s");
    const std::string_view before = std::exchange(before_next_, "tbs");
    return Write(Cat(before, PickledText(key), ArrayHeader(header, *code)));
  }

  absl::Status Append(std::span<const std::byte> bytes) override { return sink_.Append(bytes); }

  absl::Status Finish() override {
    return Write(
        Cat(before_next_,
            variables_.empty() ? "" : Cat(PickledText(kVariableTableKey), "}", table_, "s"), "."));
  }

 private:
  absl::Status Write(std::string_view bytes) {
    return sink_.Append(std::as_bytes(std::span(bytes)));
  }

  ByteSink& sink_;
  std::map<std::string, std::string> variables_;
  std::string_view before_next_ = "\x80\x04}";  // Opens the dict, or ends the array before.
  std::string table_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<FormatWriter>> WritePdparams(ByteSink& sink,
                                                            const WriteRequest& request) {
  return std::make_unique<PickledArrays>(sink, request.variables);
}

}  // namespace loadcombine
