// Reads the variables of a ProgramDesc message.
#include <algorithm>
#include <set>

#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/program_formats.h"
#include "serialize/protobuf.h"
#include "serialize/tensor_desc.h"

namespace loadcombine {
namespace {

enum VariableKind : std::int32_t {
  kDenseTensor = 7,
  kSelectedRows = 8,
  kFeed = 9,
  kFetch = 10,
  kReader = 15,
  kRaw = 17,
  kVocab = 27,
};

struct Variable {
  std::string_view name;
  bool persistable = false;
  std::int32_t kind = -1;
  std::optional<std::string_view> tensor_desc;
};

void ReadVarType(protozero::pbf_reader type, Variable& variable) {
  while (type.next()) {
    switch (type.tag_and_type()) {
      case VarintField(1):
        variable.kind = type.get_enum();
        break;
      case BytesField(2):  // Of a SelectedRows.
        variable.tensor_desc = TakeBytes(type);
        break;
      case BytesField(3):  // A DenseTensorDesc, which wraps one.
        for (protozero::pbf_reader dense = type.get_message();
             dense.next(1, protozero::pbf_wire_type::length_delimited);) {
          variable.tensor_desc = TakeBytes(dense);
        }
        break;
      default:
        type.skip();
    }
  }
}

Variable ReadVarDesc(protozero::pbf_reader desc) {
  Variable variable;
  while (desc.next()) {
    switch (desc.tag_and_type()) {
      case BytesField(1):
        variable.name = TakeBytes(desc);
        break;
      case BytesField(2):
        ReadVarType(desc.get_message(), variable);
        break;
      case VarintField(3):
        variable.persistable = desc.get_uint64() != 0;
        break;
      default:
        desc.skip();
    }
  }
  return variable;
}

// Adds the variables that an operator writes without reading them.
void AddOverwritten(protozero::pbf_reader op, std::set<std::string_view>& overwritten) {
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  while (op.next()) {
    const bool is_input = op.tag_and_type() == BytesField(1);
    if (!is_input && op.tag_and_type() != BytesField(2)) {
      op.skip();
      continue;
    }
    for (protozero::pbf_reader slot = op.get_message();
         slot.next(2, protozero::pbf_wire_type::length_delimited);) {
      (is_input ? inputs : outputs).push_back(TakeBytes(slot));
    }
  }
  std::sort(inputs.begin(), inputs.end());
  for (const std::string_view name : outputs) {
    if (!std::binary_search(inputs.begin(), inputs.end(), name)) overwritten.insert(name);
  }
}

// Paddle's writers skip these kinds even when they are marked persistable.
bool HasRecord(const Variable& variable) {
  return variable.persistable && variable.kind != kFeed && variable.kind != kFetch &&
         variable.kind != kReader && variable.kind != kRaw;
}

absl::StatusOr<RecordSpec> SpecOf(const Variable& variable) {
  RecordSpec spec;
  spec.name = variable.name;
  if (variable.kind == kVocab) {
    spec.kind = RecordKind::kVocab;
    return spec;
  }
  if (variable.kind != kDenseTensor && variable.kind != kSelectedRows) {
    return absl::UnimplementedError(
        Cat("variables of kind ", variable.kind, " have no record format"));
  }
  if (variable.kind == kSelectedRows) spec.kind = RecordKind::kSelectedRows;
  if (variable.tensor_desc) {
    LC_ASSIGN_OR_RETURN(TensorDesc desc, ParseTensorDesc(*variable.tensor_desc));
    // The program gives the height of a SelectedRows, and the record only the rows that it holds.
    if (variable.kind == kSelectedRows && !desc.shape.empty()) desc.shape[0] = -1;
    spec.dtype = desc.dtype;
    spec.shape = std::move(desc.shape);
  }
  return spec;
}

}  // namespace

absl::StatusOr<std::vector<RecordSpec>> ParseProtobufProgram(std::string_view bytes) {
  constexpr auto kMessage = protozero::pbf_wire_type::length_delimited;
  constexpr std::uint32_t kBlocksField = 1;
  constexpr std::uint32_t kVarsField = 3;
  constexpr std::uint32_t kOpsField = 4;
  std::vector<RecordSpec> specs;
  std::set<std::string_view> overwritten;
  try {
    for (protozero::pbf_reader program = ReaderOf(bytes); program.next(kBlocksField, kMessage);) {
      const protozero::pbf_reader whole_block = program.get_message();
      for (protozero::pbf_reader block = whole_block; block.next(kOpsField, kMessage);) {
        AddOverwritten(block.get_message(), overwritten);
      }
      for (protozero::pbf_reader block = whole_block; block.next(kVarsField, kMessage);) {
        const Variable variable = ReadVarDesc(block.get_message());
        if (!HasRecord(variable)) continue;
        absl::StatusOr<RecordSpec> spec = SpecOf(variable);
        if (!spec.ok()) return Within(Cat("variable ", Printable(variable.name)), spec.status());
        specs.push_back(*std::move(spec));
      }
    }
  } catch (const protozero::exception&) {
    return InvalidArgument(
        "the program is not a valid protobuf message; it is cut short or damaged");
  }
  // Such a variable is declared with the shape that it will get, not the one that was saved.
  for (RecordSpec& spec : specs) {
    if (overwritten.contains(spec.name.value_or(""))) spec.shape.reset();
  }
  return specs;
}

}  // namespace loadcombine
