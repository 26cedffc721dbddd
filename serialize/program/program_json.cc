// Reads the parameters of a Paddle 3 (PIR) program.
#include <simdjson.h>

#include <array>
#include <utility>

#include "core/status.h"
#include "serialize/diagnosis/json_errors.h"
#include "serialize/io/text.h"
#include "serialize/program/program_formats.h"

namespace loadcombine {
namespace {

// A lookup that fails carries its error along, and throws simdjson_error when a value is taken.
using Json = simdjson::simdjson_result<simdjson::dom::element>;

constexpr auto kDataTypeNames = std::to_array<std::pair<std::string_view, DataType>>({
    {"0.t_f32", DataType::kFloat32},
    {"0.t_f16", DataType::kFloat16},
    {"0.t_bf16", DataType::kBFloat16},
    {"0.t_f64", DataType::kFloat64},
    {"0.t_f8e4m3fn", DataType::kFloat8E4M3FN},
    {"0.t_f8e5m2", DataType::kFloat8E5M2},
    {"0.t_bool", DataType::kBool},
    {"0.t_i8", DataType::kInt8},
    {"0.t_i16", DataType::kInt16},
    {"0.t_i32", DataType::kInt32},
    {"0.t_i64", DataType::kInt64},
    {"0.t_ui8", DataType::kUInt8},
    {"0.t_c64", DataType::kComplex64},
    {"0.t_c128", DataType::kComplex128},
});

bool IsString(const Json& json, std::string_view expected) {
  std::string_view text;
  return json.get(text) == simdjson::SUCCESS && text == expected;
}

// Paddle writes flags as 0 and 1 in some places and as booleans in others.
bool IsSet(const Json& flag) {
  return flag.is_bool() ? static_cast<bool>(flag) : static_cast<std::int64_t>(flag) != 0;
}

// The value in a list of {"N": name, "AT": {"D": value}}.
Json Attribute(const Json& list, std::string_view name) {
  for (const simdjson::dom::element attribute : list.get_array()) {
    if (IsString(attribute["N"], name)) return attribute["AT"]["D"];
  }
  return simdjson::NO_SUCH_FIELD;
}

// A type that is not known here goes unchecked: the record states its own.
RecordSpec SpecOf(const Json& name, const Json& output) {
  RecordSpec spec;
  spec.name = static_cast<std::string_view>(name);
  if (!IsString(output["TT"]["#"], "0.t_dtensor")) return spec;
  const Json type = output["TT"]["D"];
  for (const auto& [spelling, dtype] : kDataTypeNames) {
    if (IsString(type.at(0)["#"], spelling)) spec.dtype = dtype;
  }
  spec.shape.emplace();
  for (const std::int64_t dim : type.at(1).get_array()) spec.shape->push_back(dim);
  return spec;
}

// A program saved with trainable=False has no "OA", and then all its parameters are persistable.
std::optional<RecordSpec> PersistableOf(simdjson::dom::element op) {
  const Json flags = op["OA"];
  const bool has_flags = flags.error() == simdjson::SUCCESS;
  if (IsString(op["#"], "p") && (!has_flags || IsSet(flags.at(0)))) {
    return SpecOf(op["A"].at(3), op["O"]);
  }
  if (IsString(op["#"], "1.data") && has_flags) {
    const Json persistable = Attribute(flags, "persistable");
    if (persistable.error() == simdjson::SUCCESS && IsSet(persistable.at(0)["D"])) {
      return SpecOf(Attribute(op["A"], "name"), op["O"].at(0));
    }
  }
  return std::nullopt;
}

Json Parse(simdjson::dom::parser& parser, std::string_view text, std::size_t spare = 0) {
  text = WithoutByteOrderMark(text);
  if (text.empty()) return simdjson::EMPTY;  // Its data may be null, which simdjson would copy.
  const Json root = parser.parse(text.data(), text.size(), spare < simdjson::SIMDJSON_PADDING);
  if (root.error() == simdjson::MEMALLOC) throw std::bad_alloc();
  return root;
}

bool IsPir(const Json& root) { return IsString(root["base_code"]["magic"], "pir"); }

}  // namespace

bool IsUnrelatedJson(std::string_view text) {
  simdjson::dom::parser parser;
  const Json root = Parse(parser, text);
  return root.error() == simdjson::SUCCESS && !IsPir(root);
}

absl::StatusOr<std::vector<RecordSpec>> ParseJsonProgram(std::string_view text, std::size_t spare,
                                                         const Limits& limits) {
  // simdjson counts the document itself as a level.
  const std::uint64_t too_deep = limits.Get(Limit::kNesting) + 1;
  simdjson::dom::parser parser;
  if (parser.allocate(text.size(), too_deep) != simdjson::SUCCESS) throw std::bad_alloc();
  const Json root = Parse(parser, text, spare);
  if (root.error() == simdjson::DEPTH_ERROR) return limits.Check(Limit::kNesting, too_deep);
  if (root.error() != simdjson::SUCCESS) {
    const std::optional<std::size_t> offset = FindJsonError(text);
    return InvalidArgument(
        "the program is not valid JSON, so it is incomplete or damaged: ",
        offset ? DescribeJsonErrorAt(text, *offset) : simdjson::error_message(root.error()));
  }
  if (!IsPir(root)) return Mismatched("this is JSON but not a Paddle program");
  constexpr std::string_view kOps = "/program/regions/0/blocks/0/ops";
  simdjson::dom::array ops;
  if (root.at_pointer(kOps).get(ops) != simdjson::SUCCESS) {
    return InvalidArgument("the program has no list at ", kOps);
  }
  std::vector<RecordSpec> specs;
  std::size_t position = 0;
  try {
    for (const simdjson::dom::element op : ops) {
      if (std::optional<RecordSpec> spec = PersistableOf(op)) specs.push_back(*std::move(spec));
      LC_RETURN_IF_ERROR(limits.Check(Limit::kRecords, specs.size()));
      ++position;
    }
  } catch (const simdjson::simdjson_error& error) {
    return InvalidArgument("operator ", position, " is not laid out as Paddle 3 writes it (",
                           error.what(), ")");
  }
  return specs;
}

}  // namespace loadcombine
