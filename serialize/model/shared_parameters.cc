#include "serialize/model/shared_parameters.h"

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "core/platform/paths.h"
#include "core/status.h"
#include "loadcombine/serialize/program.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/names.h"
#include "serialize/io/cursor.h"
#include "serialize/io/file_type.h"
#include "serialize/model/index.h"
#include "serialize/model/model_files.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<bool> IsMethodProgram(const fs::path& path, const fs::path& shared,
                                     const FileTree& tree) {
  if (path.extension() != ".json" && path.extension() != ".pdmodel") return false;
  if (!IsNamedAsMethodOf(path, shared)) return false;
  LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, tree.KindOf(path));
  if (kind != FileTree::Kind::kFile) return false;

  // A program with a shared file of its own is another layer's.
  const fs::path own = fs::path(path).replace_extension(".pdiparams");
  LC_ASSIGN_OR_RETURN(const bool has_mark, IsSharedByMethods(own, tree));
  if (has_mark && own != shared) return false;

  // Where only Paddle can have written the file, damage must be reported and not passed over.
  LC_ASSIGN_OR_RETURN(const FileTree::Kind own_kind, tree.KindOf(own));
  if (path.extension() == ".pdmodel" || own_kind == FileTree::Kind::kFile) return true;
  LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> file, tree.Open(path));
  return StartsLikeProgram(*file);
}

// The dtype of a floating tensor is left to the index's check, which accepts some casts.
bool MayBeVariable(const Record& record, RecordSpec variable) {
  if (record.kind != variable.kind || (record.name && record.name != variable.name)) return false;
  variable.or_any_floating = variable.dtype && IsFloating(*variable.dtype);
  return record.kind == RecordKind::kVocab ||
         (Fits(record.dtype, variable) &&
          Fits(record.shape, variable.shape.value_or(record.shape)));
}

// The variables are a subsequence of the records. Matching greedily from the front gives the
// earliest position that each can have, and from the back the latest; where the two agree, its
// position is certain. Adds the names of the others to `uncertain`.
absl::StatusOr<std::vector<RecordSpec>> AlignVariables(std::span<const Record> records,
                                                       std::span<const RecordSpec> variables,
                                                       std::vector<std::string>& uncertain) {
  std::vector<std::size_t> earliest;
  std::size_t at = 0;
  for (const RecordSpec& variable : variables) {
    while (at < records.size() && !MayBeVariable(records[at], variable)) ++at;
    if (at == records.size()) {
      return Mismatched("it has ", Counted(records.size(), "record"), ", and none in the place of ",
                        Printable(variable.name.value_or("")), " fits that variable");
    }
    earliest.push_back(at++);
  }

  std::vector<RecordSpec> expected;
  for (const Record& record : records) expected.push_back({record.kind});
  at = records.size();
  for (std::size_t i = variables.size(); i-- > 0;) {
    do --at;
    while (!MayBeVariable(records[at], variables[i]));
    if (at == earliest[i]) {
      expected[at] = variables[i];
    } else {
      uncertain.push_back(variables[i].name.value_or(""));
    }
  }
  std::ranges::reverse(uncertain);
  return expected;
}

std::string DescribeUnnamed(std::span<const Record> records, std::span<const RecordSpec> expected,
                            std::span<const std::string> uncertain) {
  std::vector<std::string> keys;
  for (std::size_t i = 0; i < records.size(); ++i) {
    if (!expected[i].name) keys.push_back(KeyOf(records[i]));
  }
  return Cat(
      "it holds more tensors than its programs declare, since no method uses them or a "
      "method's program is missing; no program names ",
      keys.size() == 1 ? "record " : "records ", ListOfNames(keys),
      uncertain.empty()
          ? ""
          : Cat(", among which shapes do not show the place of ", ListOfNames(uncertain)));
}

absl::StatusOr<Model> PairWithUnion(const std::shared_ptr<ByteSource>& source,
                                    const std::vector<fs::path>& programs,
                                    std::span<const RecordSpec> variables, const Limits& limits) {
  Model model{.parts = {{source}}, .limits = limits};
  LC_ASSIGN_OR_RETURN(const std::vector<Record> records, WalkRecords(model));
  std::vector<std::string> uncertain;
  absl::StatusOr<std::vector<RecordSpec>> expected = AlignVariables(records, variables, uncertain);
  if (!expected.ok()) {
    return Mismatched(source->name(), ": ", expected.status().message(), "; ",
                      Counted(variables.size(), "variable"), " should be there for ",
                      ListOf(programs), ", so the file is incomplete or belongs to another model");
  }

  if (records.size() > variables.size())
    model.warnings.push_back(
        Cat(source->name(), ": ", DescribeUnnamed(records, *expected, uncertain)));
  model.parts[0].expected = *std::move(expected);
  model.program = programs[0];
  return model;
}

}  // namespace

absl::StatusOr<bool> IsSharedByMethods(const fs::path& parameters, const FileTree& tree) {
  if (parameters.extension() != ".pdiparams") return false;
  LC_ASSIGN_OR_RETURN(const FileTree::Kind kind,
                      tree.KindOf(fs::path(parameters).replace_extension(".meta")));
  return kind == FileTree::Kind::kFile;
}

// Paddle 3 names a method's files PREFIX.METHOD, and those of `forward` and the shared file PREFIX.
// Paddle 2.6 appends each method to the prefix of the one before, and the shared file gets the
// last.
bool IsNamedAsMethodOf(const fs::path& file, const fs::path& shared) {
  const fs::path stem = file.stem(), prefix = shared.stem();
  return stem == prefix || stem.stem() == prefix ||
         StringOf(prefix).starts_with(StringOf(stem) + ".");
}

absl::StatusOr<std::vector<fs::path>> FindMethodPrograms(const fs::path& parameters,
                                                         const FileTree& tree) {
  std::vector<fs::path> programs;
  LC_ASSIGN_OR_RETURN(const bool is_shared, IsSharedByMethods(parameters, tree));
  if (!is_shared) return programs;

  const absl::StatusOr<std::vector<std::string>> names = tree.List(parameters.parent_path());
  LC_RETURN_IF_ERROR(Annotate(Printable(StringOf(parameters.parent_path())), names.status()));
  for (const std::string& name : *names) {
    const fs::path path = parameters.parent_path() / name;
    LC_ASSIGN_OR_RETURN(const bool is_method, IsMethodProgram(path, parameters, tree));
    if (is_method) programs.push_back(path);
  }
  std::ranges::sort(programs, {},
                    [](const fs::path& each) { return std::pair(each.stem(), each.extension()); });
  return programs;
}

absl::StatusOr<std::vector<RecordSpec>> ReadSharedVariables(const std::vector<fs::path>& programs,
                                                            const FileTree& tree,
                                                            const Limits& limits) {
  std::map<std::optional<std::string>, RecordSpec> by_name;
  for (const fs::path& program : programs) {
    LC_ASSIGN_OR_RETURN(const std::vector<RecordSpec> variables,
                        ReadProgram(program, tree, limits));
    for (const RecordSpec& variable : variables) {
      const RecordSpec& first = by_name.try_emplace(variable.name, variable).first->second;
      if (first.shape && variable.shape && first.shape != variable.shape) {
        return Mismatched(Printable(StringOf(program)), " gives ",
                          Printable(variable.name.value_or("")),
                          " another shape than a program beside it does, so they are not the "
                          "methods of one layer");
      }
    }
    LC_RETURN_IF_ERROR(
        Annotate(Printable(StringOf(program)), limits.Check(Limit::kRecords, by_name.size())));
  }

  std::vector<RecordSpec> all;
  all.reserve(by_name.size());
  for (auto& [name, variable] : by_name) all.push_back(std::move(variable));
  return all;
}

absl::StatusOr<Model> PairWithMethods(absl::StatusOr<Model> alone,
                                      const std::shared_ptr<ByteSource>& source,
                                      const fs::path& path, const FileTree& tree,
                                      const Limits& limits) {
  // A pipe cannot be walked twice.
  LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, tree.KindOf(path));
  if (kind != FileTree::Kind::kFile || !IsParseError(alone.status())) return alone;
  bool fits_alone = false;
  if (alone.ok() && alone->program) {
    LC_ASSIGN_OR_RETURN(fits_alone, Parses(*alone));
  }

  const absl::StatusOr<std::vector<fs::path>> programs = FindMethodPrograms(path, tree);
  if (programs.ok() && programs->empty()) return alone;
  const absl::StatusOr<std::vector<RecordSpec>> variables =
      programs.ok() ? ReadSharedVariables(*programs, tree, limits) : programs.status();
  if (!fits_alone || absl::IsResourceExhausted(variables.status())) {
    LC_RETURN_IF_ERROR(variables.status());
    return PairWithUnion(source, *programs, *variables, limits);
  }

  // The mark may be left from an earlier save.
  if (!variables.ok()) {
    alone->warnings.push_back(Cat(source->name(), " is not checked against its other methods: ",
                                  variables.status().message()));
  } else if (variables->size() > DeclaredRecords(*alone).size()) {
    alone->warnings.push_back(Cat(source->name(), " holds the variables of ",
                                  Printable(StringOf(alone->program.value_or(""))),
                                  ", but not those of all of ", ListOf(*programs)));
  }
  return alone;
}

}  // namespace loadcombine
