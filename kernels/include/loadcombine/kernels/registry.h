// Finds a kernel by op name, backend and dtype, and runs it from an op's attributes.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "loadcombine/core/device.h"
#include "loadcombine/kernels/variable.h"

namespace loadcombine {

using Attribute = std::variant<bool, std::string>;

// Loads read "file_path", "load_as_fp16" and "model_from_memory", and fill `outputs`. Saves read
// "file_path", "overwrite", "save_as_fp16" and "save_to_memory", take `inputs`, and have at most
// one output. Only "file_path" is required; the defaults are Paddle's; other attributes are
// ignored.
struct OpArguments {
  std::map<std::string, Attribute> attributes;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
};

using Kernel = std::function<absl::Status(const Device&, const OpArguments&)>;

// Safe to use from several threads.
class KernelRegistry {
 public:
  // Starts with the backends "cpu" and "cuda". RegisterDeviceBackend does not add to it.
  KernelRegistry();

  static KernelRegistry& Global();

  // Registers load_combine, load_combine_vocab, load_combine_extended, save_combine_tensor,
  // save_combine_vocab and save_combine_extended for every dtype. `backend` is a Place's.
  void AddBackend(const std::string& backend);

  // Adds a kernel, or replaces the one under the same key.
  void Register(const std::string& op, const std::string& backend, DataType dtype, Kernel kernel);

  // NotFound if there is none.
  absl::StatusOr<Kernel> Find(const std::string& op, const std::string& backend,
                              DataType dtype) const;

  // Runs `op` on the device's backend. As in Paddle, "load_combine" and "save_combine" stand for
  // whichever of their three kernels suits the arguments, and the float32 entry is the one used.
  absl::Status Run(const std::string& op, const Device& device, const OpArguments& arguments) const;

 private:
  std::map<std::tuple<std::string, std::string, DataType>, Kernel> kernels_;
};

}  // namespace loadcombine
