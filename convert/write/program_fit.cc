#include "convert/write/program_fit.h"

#include <algorithm>
#include <set>

#include "convert/formats/format.h"
#include "convert/transform/layer_names.h"
#include "convert/write/rewrite.h"
#include "core/platform/paths.h"
#include "core/platform/publisher.h"
#include "core/status.h"
#include "loadcombine/serialize/program.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/names.h"
#include "serialize/io/atomic_file.h"
#include "serialize/model/index.h"
#include "serialize/model/model_files.h"
#include "serialize/model/shared_parameters.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

// Whether `rules` cast a tensor that has the variable's name and this dtype.
absl::StatusOr<bool> WouldCast(CastRules& rules, const RecordSpec& variable, DataType dtype) {
  LC_ASSIGN_OR_RETURN(
      const Conversion conversion,
      ConversionForWriting(
          rules, {.kind = variable.kind, .name = variable.name.value_or(""), .dtype = dtype}));
  return !conversion.is_copy();
}

absl::StatusOr<bool> IsAnyCastAway(std::span<const RecordSpec> variables,
                                   const ConvertOptions& options) {
  LC_ASSIGN_OR_RETURN(CastRules rules, CastRulesOf(options));
  for (const RecordSpec& variable : variables) {
    if (!variable.dtype.has_value()) continue;
    LC_ASSIGN_OR_RETURN(const bool is_cast, WouldCast(rules, variable, *variable.dtype));
    if (is_cast) return true;
  }
  return false;
}

// What `options` would change that `program` does not expect is added to `warnings`, or is an error
// where that is null. Paddle reads no spare record.
absl::Status CheckChanges(const fs::path& program, std::span<const RecordSpec> variables,
                          const ConvertOptions& options, std::vector<std::string>* warnings) {
  std::vector<std::string> mismatches;
  LC_ASSIGN_OR_RETURN(const bool is_cast_away, IsAnyCastAway(variables, options));
  if (is_cast_away) mismatches.emplace_back("declares other dtypes");
  for (const auto& vocab : options.vocabs) {
    const auto has_name = [&](const RecordSpec& variable) { return variable.name == vocab.first; };
    if (std::none_of(variables.begin(), variables.end(), has_name))
      mismatches.push_back(Cat("has no variable ", Printable(vocab.first)));
  }
  if (!options.attachments.empty())
    mismatches.emplace_back("has no variables for what is attached");

  for (const std::string& mismatch : mismatches) {
    const std::string problem =
        Cat(Printable(StringOf(program)), " ", mismatch, ", so the new file ");
    if (warnings == nullptr)
      return WithErrorKind(
          ErrorKind::kMismatched,
          absl::FailedPreconditionError(problem + "would not fit it; write to another file"));
    warnings->push_back(problem + "does not fit it");
  }
  return absl::OkStatus();
}

// Paddle pairs records with variables by position, and never reads their names. A record that is
// named after another variable would get that variable's place wrong.
bool FitsByPosition(std::span<const Record> headers, std::span<const RecordSpec> variables) {
  std::set<std::optional<std::string>> names;
  for (const RecordSpec& variable : variables) names.insert(variable.name);
  return std::ranges::equal(headers, variables, [&](const Record& header, const RecordSpec& spec) {
    if (header.kind != spec.kind || (header.name != spec.name && names.contains(header.name)))
      return false;
    return header.kind == RecordKind::kVocab ||
           (Fits(header.dtype, spec) && Fits(header.shape, spec.shape.value_or(header.shape)));
  });
}

// Empty unless `program` is one of several methods that share the file at `path`.
absl::StatusOr<std::vector<fs::path>> MethodsThatShare(const fs::path& path,
                                                       const fs::path& program) {
  LC_ASSIGN_OR_RETURN(std::vector<fs::path> methods, FindMethodPrograms(path, LocalFiles()));
  const auto is_program = [&](const fs::path& each) { return IsSameFile(each, program); };
  if (methods.size() < 2 || std::ranges::none_of(methods, is_program)) methods.clear();
  return methods;
}

absl::StatusOr<Model> ArrangedAs(std::vector<RecordSpec> variables, const fs::path& program,
                                 Model model, const ConvertOptions& options) {
  LC_RETURN_IF_ERROR(CheckChanges(program, variables, options, /*warnings=*/nullptr));
  LC_RETURN_IF_ERROR(AcceptWhatIsCastBack(variables, options));
  // The vocabularies that `options` brings are added as the file is written.
  std::erase_if(variables, [&](const RecordSpec& variable) {
    return variable.kind == RecordKind::kVocab &&
           options.vocabs.contains(variable.name.value_or(""));
  });
  return FitToProgram(std::move(model), variables, program);
}

}  // namespace

absl::StatusOr<std::vector<fs::path>> ProgramsThatRead(const fs::path& path, const Limits& limits) {
  std::vector<fs::path> programs;
  if (path == kStandardOutput || &OutputFormatOf(path) != &CombinedFormat()) return programs;
  const absl::StatusOr<std::vector<fs::path>> chain = LinkChain(path);
  if (!chain.ok()) return Annotate(Printable(StringOf(path)), chain.status());
  for (const fs::path& name : *chain) {
    LC_ASSIGN_OR_RETURN(programs, ProgramsNamedLike(name, LocalFiles(), limits));
    if (!programs.empty()) break;
  }
  return programs;
}

absl::Status AcceptWhatIsCastBack(std::vector<RecordSpec>& variables,
                                  const ConvertOptions& options) {
  LC_ASSIGN_OR_RETURN(CastRules rules, CastRulesOf(options));
  const DataType another_float =
      options.dtype == DataType::kFloat32 ? DataType::kFloat16 : DataType::kFloat32;
  for (RecordSpec& variable : variables) {
    LC_ASSIGN_OR_RETURN(const bool is_cast, WouldCast(rules, variable, another_float));
    variable.or_any_floating = is_cast && variable.dtype == options.dtype;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<fs::path>> ProgramToFit(const Model& model, const fs::path& path,
                                                     const ConvertOptions& options) {
  if (options.for_program) {
    LC_ASSIGN_OR_RETURN(const ModelFiles files,
                        FindModelFiles(*options.for_program, LocalFiles(), model.limits));
    const bool is_one =
        std::count(files.programs.begin(), files.programs.end(), *options.for_program) > 0;
    return is_one || files.programs.empty() || !files.programs_belong ? *options.for_program
                                                                      : files.programs[0];
  }
  LC_ASSIGN_OR_RETURN(const std::vector<fs::path> beside, ProgramsThatRead(path, model.limits));
  const bool is_its_own = std::any_of(beside.begin(), beside.end(), [&](const fs::path& program) {
    return model.program && IsSameFile(program, *model.program);
  });
  const bool stays_as_stored = InfoOf(model).is_as_stored && !options.rename;
  if (beside.empty() || (stays_as_stored && (is_its_own || options.must_fit_program)))
    return std::nullopt;
  return beside[0];
}

absl::StatusOr<Model> ArrangedFor(const fs::path& program, const fs::path& path, Model model,
                                  const ConvertOptions& options) {
  LC_ASSIGN_OR_RETURN(const std::vector<fs::path> methods, MethodsThatShare(path, program));
  if (!methods.empty()) {
    const auto all = ReadSharedVariables(methods, LocalFiles(), model.limits);
    absl::StatusOr<Model> arranged =
        all.ok() ? ArrangedAs(*all, methods[0], model, options) : all.status();
    if (ErrorKindOf(arranged.status()) != ErrorKind::kMismatched) return arranged;
    model.warnings.push_back(Cat(Printable(StringOf(path)), " will serve only ",
                                 Printable(StringOf(program)),
                                 " of the methods that share it: ", arranged.status().message()));
  }
  LC_ASSIGN_OR_RETURN(std::vector<RecordSpec> variables,
                      ReadProgram(program, LocalFiles(), model.limits));
  return ArrangedAs(std::move(variables), program, std::move(model), options);
}

absl::Status CheckOwnProgram(const Model& model, const ConvertOptions& options,
                             std::vector<std::string>& warnings) {
  if (!model.program) return absl::OkStatus();
  return CheckChanges(*model.program, DeclaredRecords(model), options,
                      options.must_fit_program ? nullptr : &warnings);
}

absl::StatusOr<std::vector<Record>> ArrangedIfTheyFit(std::vector<Record> headers,
                                                      const fs::path& program, const fs::path& path,
                                                      const Limits& limits,
                                                      std::vector<std::string>& warnings) {
  const std::string name = Printable(StringOf(path));
  LC_ASSIGN_OR_RETURN(const std::vector<fs::path> methods, MethodsThatShare(path, program));
  const absl::StatusOr<std::vector<RecordSpec>> variables =
      methods.empty() ? ReadProgram(program, LocalFiles(), limits)
                      : ReadSharedVariables(methods, LocalFiles(), limits);
  if (absl::IsResourceExhausted(variables.status())) return variables.status();
  if (!variables.ok()) {
    warnings.push_back(Cat(
        name, ": the values are not checked against its program: ", variables.status().message()));
    return headers;
  }

  RecordList arranged{{}, headers};
  const absl::StatusOr<std::vector<std::string>> unused =
      ArrangeRecords(arranged, *variables, program, limits);
  if (absl::IsResourceExhausted(unused.status())) return unused.status();
  if (unused.ok() && unused->empty()) return std::move(arranged.records);

  const std::string problem = unused.ok() ? Cat(name, ": ", Printable(StringOf(program)),
                                                " has no variable for ", ListOfNames(*unused))
                                          : Cat(name, ": ", unused.status().message());
  warnings.push_back(Cat(problem, FitsByPosition(headers, *variables)
                                      ? "; Paddle will pair the records by position"
                                      : "; the new file does not fit the program"));
  return headers;
}

}  // namespace loadcombine
