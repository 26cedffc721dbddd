#include "convert/transform/layer_names.h"

#include <algorithm>

#include "convert/formats/carried_metadata.h"
#include "convert/formats/pickle/pickle.h"
#include "convert/transform/reindex.h"
#include "convert/transform/variable_names.h"
#include "core/platform/paths.h"
#include "loadcombine/serialize/program.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/diagnosis.h"
#include "serialize/diagnosis/names.h"
#include "serialize/io/file_type.h"
#include "serialize/io/memory_source.h"
#include "serialize/model/index.h"
#include "serialize/model/shared_parameters.h"

namespace loadcombine {
namespace {

absl::StatusOr<LayerNames> ReadLayerNames(std::filesystem::path program, const FileTree& files,
                                          const Limits& limits) {
  const std::filesystem::path path = program.replace_extension(".pdiparams.info");
  LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, files.KindOf(path));
  if (kind != FileTree::Kind::kFile) return LayerNames();
  LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> file, files.Open(path));
  LC_ASSIGN_OR_RETURN(const std::string bytes, ReadWhole(file, limits));
  absl::StatusOr<LayerNames> names = ParseLayerNames(bytes, limits);
  LC_RETURN_IF_ERROR(Annotate(file->name(), names.status()));
  return names;
}

// Adds each of `variables` that is a deep copy of a known one, or of which a known one is a copy.
// Known are those that `layers` has, and `keys`, which stand for themselves.
void AddCopies(const std::vector<RecordSpec>& variables, std::set<std::string> keys,
               LayerNames& layers) {
  std::set<std::string> names;
  for (const RecordSpec& variable : variables) names.insert(variable.name.value_or(""));
  for (const auto& entry : layers) keys.insert(entry.first);

  for (const auto& [name, known] : MatchVariables(std::move(names), std::move(keys))) {
    if (name != known) layers[name] = layers.contains(known) ? layers.at(known) : known;
  }
}

absl::Status CheckFit(const Record& record, const RecordSpec& variable,
                      const std::string& program) {
  const auto mismatch = [&](const auto& found, const auto& wanted, std::string_view advice) {
    return Mismatched(Printable(KeyOf(record)), " is ", found, " where ", program, " expects ",
                      wanted, " for ", Printable(variable.name.value_or("")), advice);
  };
  LC_RETURN_IF_ERROR(CheckSupported(record));
  if (record.kind != variable.kind) return mismatch(NameOf(record.kind), NameOf(variable.kind), "");
  if (record.kind == RecordKind::kVocab) return absl::OkStatus();
  if (record.raw) return mismatch(TypeNameOf(record), "one of Paddle's dtypes", "");
  if (variable.shape && !Fits(record.shape, *variable.shape)) {
    const bool is_transposed =
        Fits(Shape(record.shape.rbegin(), record.shape.rend()), *variable.shape);
    return mismatch(ToString(record.shape), ToString(*variable.shape),
                    is_transposed ? "; it may need a transpose rule" : "");
  }
  if (Fits(record.dtype, variable)) return absl::OkStatus();
  const DataType wanted = variable.dtype.value_or(record.dtype);
  return mismatch(NameOf(record.dtype), NameOf(wanted),
                  IsFloating(wanted) && IsFloating(record.dtype) ? "; convert can cast it" : "");
}

// Records with no names can only be the variables in turn.
absl::Status NameByPosition(std::vector<Record>& records, const std::vector<RecordSpec>& variables,
                            const std::string& program) {
  if (std::any_of(records.begin(), records.end(),
                  [](const Record& each) { return each.name.has_value(); }))
    return absl::OkStatus();
  if (records.size() != variables.size()) {
    return Mismatched("it has ", Counted(records.size(), "record"), " with no names, where ",
                      program, " expects ", variables.size());
  }
  for (std::size_t i = 0; i < records.size(); ++i) records[i].name = variables[i].name;
  return absl::OkStatus();
}

// Returns the keys of the records that are left out.
absl::StatusOr<std::vector<std::string>> Arrange(RecordList& index,
                                                 const std::vector<RecordSpec>& variables,
                                                 LayerNames layers, const std::string& program,
                                                 std::vector<std::string>& warnings) {
  LC_RETURN_IF_ERROR(NameByPosition(index.records, variables, program));
  if (layers.empty() && !index.variables.empty()) {
    for (const auto& [layer, variable] : index.variables) layers.emplace(variable, layer);
    warnings.push_back(
        Cat(program,
            " has no .pdiparams.info, so the checkpoint's own table names the variables; layers of "
            "one shape are swapped if its process made them in another order than the exporting "
            "one, so compare the results"));
  }
  if (HasTorchLayout(MetadataToCarry(index))) warnings.emplace_back(kTorchLayoutWarning);

  std::map<std::string, const Record*> records;
  for (const Record& record : index.records) records.emplace(KeyOf(record), &record);
  std::set<std::string> keys;
  for (const auto& entry : records) keys.insert(entry.first);
  const bool has_table = !layers.empty();
  AddCopies(variables, std::move(keys), layers);

  std::map<std::string, const Record*> unused = records;
  std::vector<Record> arranged;
  for (const RecordSpec& variable : variables) {
    const std::string name = variable.name.value_or("");
    const std::string layer = layers.contains(name) ? layers.at(name) : name;
    const auto found = records.find(records.contains(layer) ? layer : name);
    if (found == records.end()) {
      return Mismatched("there is no ", Printable(layer),
                        layer == name ? "" : Cat(" or ", Printable(name)), ", which ", program,
                        " needs; ",
                        !has_table ? "with no .pdiparams.info, a table of rules must give "
                                     "the variables' names"
                                   : "it may belong to another model");
    }
    LC_RETURN_IF_ERROR(CheckFit(*found->second, variable, program));
    arranged.emplace_back(*found->second).name = name;
    unused.erase(found->first);
  }

  std::vector<std::string> left_out;
  for (const auto& [key, record] : unused) left_out.push_back(key);
  index.records = std::move(arranged);
  index.variables.clear();
  return left_out;
}

}  // namespace

absl::StatusOr<LayerNames> ParseLayerNames(std::string_view bytes, const Limits& limits) {
  if (!StartsLikePickle(bytes) || StartsLikeLegacyTorch(bytes)) {
    return Malformed(DiagnoseFailedDownload(bytes.substr(0, kHeadBytes))
                         .value_or("this is not the pickle that paddle.jit.save writes"));
  }
  const std::shared_ptr<ByteSource> source = OpenMemory(bytes);
  Cursor cursor(*source);
  LC_ASSIGN_OR_RETURN(const std::unique_ptr<Pickle> pickle, Pickle::Read(cursor, limits));

  const Pickled& table = pickle->top();
  constexpr std::size_t kMaxFields = 16;
  LayerNames names;
  std::size_t name_bytes = 0;
  for (std::size_t i = 0; i < table.items().size(); i += 2) {
    if (table[i + 1].items().size() > 2 * kMaxFields) continue;
    const auto variable = table[i].text(), layer = table[i + 1].Find("structured_name").text();
    if (!variable || !layer) continue;
    if ((name_bytes += layer->size()) > bytes.size())
      return Malformed("layer names are repeated; the file is damaged");
    names.emplace(*variable, *layer);
  }
  return names;
}

absl::StatusOr<Model> WithLayerNames(Model model, const FileTree& files) {
  if (!model.program) return model;
  LC_ASSIGN_OR_RETURN(LayerNames layers, ReadLayerNames(*model.program, files, model.limits));
  if (layers.empty() && model.parts.size() == 1) {
    // If `forward` was not saved, no program is named like the shared parameters and their table.
    const std::filesystem::path parameters = PathInNameOf(*model.parts[0].source);
    LC_ASSIGN_OR_RETURN(const bool is_shared, IsSharedByMethods(parameters, files));
    if (is_shared) {
      LC_ASSIGN_OR_RETURN(layers, ReadLayerNames(parameters, files, model.limits));
    }
  }
  if (layers.empty()) return model;
  AddCopies(DeclaredRecords(model), {}, layers);
  return Reindexed(std::move(model), [&](RecordList& index) {
    for (Record& record : index.records) {
      const std::string variable = KeyOf(record);
      record.name = layers.contains(variable) ? layers.at(variable) : variable;
      if (!index.variables.emplace(*record.name, variable).second) {
        return Malformed("its .pdiparams.info names two variables ", Printable(*record.name));
      }
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<Model> FitToProgram(Model model, const std::vector<RecordSpec>& variables,
                                   const std::filesystem::path& program) {
  LC_ASSIGN_OR_RETURN(LayerNames layers, ReadLayerNames(program, LocalFiles(), model.limits));
  std::vector<std::string> warnings = model.warnings;
  const std::string name = Printable(StringOf(program));
  const auto edit = [&](RecordList& index) -> absl::Status {
    LC_ASSIGN_OR_RETURN(const std::vector<std::string> unused,
                        Arrange(index, variables, std::move(layers), name, warnings));
    if (!unused.empty()) {
      warnings.push_back(Cat("left out ", Counted(unused.size(), "tensor"), " that ", name,
                             " does not use: ", ListOfNames(unused)));
    }
    return absl::OkStatus();
  };
  LC_ASSIGN_OR_RETURN(Model fitted, Reindexed(std::move(model), edit));
  fitted.program = program;
  fitted.warnings = std::move(warnings);
  return fitted;
}

absl::StatusOr<RenameTargets> TargetsOfProgram(const std::filesystem::path& program,
                                               const Limits& limits) {
  LC_ASSIGN_OR_RETURN(const std::vector<RecordSpec> variables,
                      ReadProgram(program, LocalFiles(), limits));
  LC_ASSIGN_OR_RETURN(LayerNames layers, ReadLayerNames(program, LocalFiles(), limits));
  AddCopies(variables, {}, layers);

  RenameTargets targets;
  for (const RecordSpec& variable : variables) {
    const std::string name = variable.name.value_or("");
    RenameTarget target{.variable = name};
    if (variable.shape) target.shape = *variable.shape;
    targets.emplace(name, target);
    targets.emplace(WithoutCopySuffixes(name), target);
    if (layers.contains(name)) targets[layers.at(name)] = target;
  }
  return targets;
}

absl::StatusOr<std::vector<std::string>> ArrangeRecords(RecordList& index,
                                                        const std::vector<RecordSpec>& variables,
                                                        const std::filesystem::path& program,
                                                        const Limits& limits) {
  LC_ASSIGN_OR_RETURN(LayerNames layers, ReadLayerNames(program, LocalFiles(), limits));
  std::vector<std::string> ignored;  // They are about checkpoints' own tables and layouts.
  return Arrange(index, variables, std::move(layers), Printable(StringOf(program)), ignored);
}

absl::StatusOr<Model> WithProgram(Model model, std::vector<RecordSpec> variables,
                                  const std::filesystem::path& program) {
  if (!InfoOf(model).is_as_stored) return FitToProgram(std::move(model), variables, program);
  model.parts.at(0).expected = std::move(variables);
  model.program = program;
  return model;
}

}  // namespace loadcombine
