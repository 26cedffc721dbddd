#include "convert/formats/numpy/npy_header.h"

#include <charconv>
#include <set>

#include "convert/formats/pickle/pickled_tensor.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/text.h"

namespace loadcombine {
namespace {

// Parses the dict. NumPy takes its keys in any order, and so do the libraries that imitate it.
// Failures are thrown.
class NpyDictParser {
 public:
  NpyDictParser(std::string_view text, std::uint64_t end_offset, const Limits& limits)
      : rest_(text), end_offset_(end_offset), limits_(limits) {}

  NpyHeader Parse() {
    NpyHeader header;
    std::set<std::string_view> missing = {"descr", "fortran_order", "shape"};
    Expect("{");
    while (!missing.empty()) {
      const std::string_view key = String();
      if (missing.erase(key) == 0) Fail(Cat("the key '", *missing.begin(), "'"));
      Expect(":");
      if (key == "descr") {
        ParseDtype(header);
        if (!header.unsupported.empty() && header.unsupported_type.empty())
          return {.unsupported = header.unsupported};
      } else if (key == "shape") {
        header.shape = Tuple();
      } else {
        header.is_fortran_order = Accept("True");
        if (!header.is_fortran_order && !Accept("False")) Fail("True or False");
      }
      if (!Accept(",") && !missing.empty()) Fail("\",\"");
    }
    Expect("}");
    if (!TrimStart(rest_).empty()) Fail("padding");
    return header;
  }

 private:
  void ParseDtype(NpyHeader& header) {
    if (Accept("[")) {
      header.unsupported = "structured arrays are not supported";
      return;
    }
    const std::string_view descr = String();
    const std::size_t code_start = descr.find_first_of("<>|=") == 0 ? 1 : 0;
    const std::string_view code = descr.substr(code_start);
    if (const std::optional<DataType> dtype = DataTypeOfNumpyCode(code)) {
      header.dtype = *dtype;
      header.is_big_endian = descr.starts_with('>');
    } else if (code.starts_with('O')) {
      header.unsupported = "arrays of pickled Python objects are not supported";
    } else {
      header.unsupported = Cat("NumPy's type \"", Printable(descr), "\" is not supported");
      // Strings and dates are never weights, but any other type may be.
      if (code.find_first_of("SUaMm") == 0) return;
      header.unsupported_type = Printable(descr);
      if (code == "V2") header.unsupported += "; NumPy saves bfloat16 so, and loses its type";
    }
  }

  Shape Tuple() {
    Shape shape;
    Expect("(");
    while (!Accept(")")) {
      std::int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc() || size < 0) Fail("a dimension");
      rest_.remove_prefix(end - rest_.data());
      shape.push_back(size);
      OrThrow(limits_.Check(Limit::kRank, shape.size()));

      Accept("L");  // Python 2 wrote this after a long integer.
      if (!Accept(",") && !rest_.starts_with(')')) Fail("\",\"");
    }
    return shape;
  }

  std::string_view String() {
    const char quote = Accept("'") ? '\'' : '"';
    if (quote == '"' && !Accept("\"")) Fail("a string");
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    if (text.size() == rest_.size()) Fail("the end of a string");
    rest_.remove_prefix(text.size() + 1);
    return text;
  }

  bool Accept(std::string_view token) {
    rest_ = TrimStart(rest_);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void Expect(std::string_view token) {
    if (!Accept(token)) Fail(Cat("\"", token, "\""));
  }

  [[noreturn]] void Fail(std::string_view expected) const {
    Throw(Malformed("the array's header is damaged: expected ", expected, " at offset ",
                    end_offset_ - rest_.size()));
  }

  std::string_view rest_;
  std::uint64_t end_offset_;
  const Limits& limits_;
};

}  // namespace

absl::StatusOr<NpyHeader> ReadNpyHeader(Cursor& cursor, const Limits& limits) {
  constexpr std::string_view kWhat = "the array's header";
  const std::uint64_t start = cursor.offset();
  LC_ASSIGN_OR_RETURN(const std::string_view magic, cursor.Take(kNpyMagic.size(), kWhat));
  if (magic != kNpyMagic) return Malformed("no NumPy array starts at offset ", start);

  LC_ASSIGN_OR_RETURN(const int major, cursor.Read<std::uint8_t>(kWhat));
  LC_ASSIGN_OR_RETURN(const int minor, cursor.Read<std::uint8_t>(kWhat));
  if (major < 1 || major > 3 || minor != 0)
    return Unsupported("version ", major, ".", minor, " of NumPy's format is not supported");

  std::uint32_t length = 0;
  if (major == 1) {
    LC_ASSIGN_OR_RETURN(length, cursor.Read<std::uint16_t>(kWhat));
  } else {
    LC_ASSIGN_OR_RETURN(length, cursor.Read<std::uint32_t>(kWhat));
  }
  LC_RETURN_IF_ERROR(limits.Check(Limit::kProgram, length));
  LC_ASSIGN_OR_RETURN(const std::string_view text, cursor.Take(length, kWhat));
  return WithoutExceptions([&] { return NpyDictParser(text, cursor.offset(), limits).Parse(); });
}

}  // namespace loadcombine
