// The places where the plugin enters Paddle. Each Hook function records how to reverse what it did,
// and throws std::runtime_error if this Paddle lacks something that it relies on.
#pragma once

#include <map>

#include "kernels/paddle/gpu.h"
#include "kernels/paddle/serve.h"
#include "kernels/paddle/symbols.h"
#include "paddle/phi/core/kernel_context.h"

namespace loadcombine::plugin {

// Replaces the load_combine kernels in the registry, which serve .pdmodel programs.
void HookKernels(Undo& undo);

// Replaces the function that loads the parameters of .json programs, where Paddle has it.
void HookPirLoader(Undo& undo);

// Only the predictor gives that function tensors with the program's dtypes. This marks its calls.
// The plugin can work without it.
void HookPirPredictor(Undo& undo);

// Sorted by name, as a file's records are.
using DeclaredVariables = std::map<std::string, Expectation>;

// The variables that Python says this thread is about to load, on the routes where Paddle does not
// show them. While it is set, even to an empty map, nothing is taken from anywhere else.
inline thread_local std::optional<DeclaredVariables> declared_variables;

// A kernel is not told what its outputs are called or how they are declared. This records both when
// Paddle creates a load_combine operator from a program. The plugin can work without it.
void HookOperatorCreation(Undo& undo);

// What was declared or recorded for the operator that is now running, or nothing.
std::vector<Expectation> ExpectationsFor(const std::string& file_path,
                                         const std::vector<Output>& outputs);

// Serves a kernel of the kind that Paddle 2 registers, which gets an ExecutionContext.
void BindExecutionContext();
bool ServeExecutionContext(const phi::KernelContext* base, const phi::Place& place);

}  // namespace loadcombine::plugin
