// Reads the variables of a ProgramDesc message.
#include <unordered_set>

#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/format/protobuf.h"
#include "serialize/format/tensor_desc.h"
#include "serialize/program/program_formats.h"

namespace loadcombine {
namespace {

constexpr auto kMessage = protozero::pbf_wire_type::length_delimited;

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
        for (protozero::pbf_reader dense = type.get_message(); dense.next(1, kMessage);) {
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

using Names = std::unordered_set<std::string_view>;

// Calls `visit` with each variable in an operator's inputs (field 1) or outputs (field 2).
template <typename Visit>
void ForEachArgument(protozero::pbf_reader op, std::uint32_t field, Visit visit) {
  while (op.next(field, kMessage)) {
    for (protozero::pbf_reader slot = op.get_message(); slot.next(2, kMessage);) {
      visit(TakeBytes(slot));
    }
  }
}

// Drops the variables that an operator writes without reading them.
void DropOverwritten(protozero::pbf_reader op, Names& variables) {
  Names written;
  ForEachArgument(op, 2, [&](std::string_view name) {
    if (variables.contains(name)) written.insert(name);
  });
  if (written.empty()) return;
  ForEachArgument(op, 1, [&](std::string_view name) { written.erase(name); });
  for (const std::string_view name : written) variables.erase(name);
}

// Paddle's writers skip these kinds even when they are marked persistable.
bool HasRecord(const Variable& variable) {
  return variable.persistable && variable.kind != kFeed && variable.kind != kFetch &&
         variable.kind != kReader && variable.kind != kRaw;
}

absl::StatusOr<RecordSpec> SpecOf(const Variable& variable, const Limits& limits) {
  RecordSpec spec;
  spec.name = variable.name;
  if (variable.kind == kVocab) {
    spec.kind = RecordKind::kVocab;
    return spec;
  }
  if (variable.kind != kDenseTensor && variable.kind != kSelectedRows) {
    return Unsupported("variables of kind ", variable.kind, " have no record format");
  }
  if (variable.kind == kSelectedRows) spec.kind = RecordKind::kSelectedRows;
  if (variable.tensor_desc) {
    LC_ASSIGN_OR_RETURN(TensorDesc desc, ParseTensorDesc(*variable.tensor_desc, limits));
    // The program gives the height of a SelectedRows, and the record only the rows that it holds.
    if (variable.kind == kSelectedRows && !desc.shape.empty()) desc.shape[0] = -1;
    spec.dtype = desc.dtype;
    spec.shape = std::move(desc.shape);
  }
  return spec;
}

}  // namespace

absl::StatusOr<std::vector<RecordSpec>> ParseProtobufProgram(std::string_view bytes,
                                                             const Limits& limits) {
  constexpr std::uint32_t kBlocksField = 1;
  constexpr std::uint32_t kVarsField = 3;
  constexpr std::uint32_t kOpsField = 4;
  std::vector<RecordSpec> specs;
  Names with_saved_shape;
  try {
    for (protozero::pbf_reader program = ReaderOf(bytes); program.next(kBlocksField, kMessage);) {
      for (protozero::pbf_reader block = program.get_message(); block.next(kVarsField, kMessage);) {
        const Variable variable = ReadVarDesc(block.get_message());
        if (!HasRecord(variable)) continue;
        LC_RETURN_IF_ERROR(limits.Check(Limit::kRecords, specs.size() + 1));
        absl::StatusOr<RecordSpec> spec = SpecOf(variable, limits);
        if (!spec.ok()) return Annotate(Cat("variable ", Printable(variable.name)), spec.status());
        specs.push_back(*std::move(spec));
        with_saved_shape.insert(variable.name);
      }
    }

    for (protozero::pbf_reader program = ReaderOf(bytes); program.next(kBlocksField, kMessage);) {
      for (protozero::pbf_reader block = program.get_message(); block.next(kOpsField, kMessage);) {
        DropOverwritten(block.get_message(), with_saved_shape);
      }
    }
  } catch (const protozero::exception&) {
    return InvalidArgument(
        "the program is not a valid protobuf message; it is cut short or damaged");
  }
  // An overwritten variable is declared with the shape that it will get, not the one that was
  // saved.
  for (RecordSpec& spec : specs) {
    if (!with_saved_shape.contains(spec.name.value_or(""))) spec.shape.reset();
  }
  return specs;
}

}  // namespace loadcombine
