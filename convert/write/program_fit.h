// Which Paddle program a converted file is for, and whether it would fit that program.
#pragma once

#include "loadcombine/convert/convert.h"

namespace loadcombine {

// Parameters that were cast away from their program's dtype fit it again once they are cast to it.
void AcceptWhatIsCastBack(std::vector<RecordSpec>& variables, const ConvertOptions& options);

// The program that `options` names, or else one beside `path` that is named like it. Nothing where
// the records need no arranging.
absl::StatusOr<std::optional<std::filesystem::path>> ProgramToFit(const Model& model,
                                                                  const std::filesystem::path& path,
                                                                  const ConvertOptions& options);

// FitToProgram, but FailedPrecondition if `options` would then spoil the fit.
absl::StatusOr<Model> ArrangedFor(const std::filesystem::path& program, Model model,
                                  const ConvertOptions& options);

// The same check against the program that the model came with, if any. It only adds to `warnings`,
// unless `options.must_fit_program` is set.
absl::Status CheckOwnProgram(const Model& model, const ConvertOptions& options,
                             std::vector<std::string>& warnings);

}  // namespace loadcombine
