#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string_view>

#include "kernels/paddle/hooks.h"
#include "kernels/paddle/mangled_names.h"

namespace loadcombine::plugin {
namespace {

// Stands for Paddle's OperatorBase, so that its owner can be returned and, if need be, destroyed.
struct Operator {
  virtual ~Operator() = default;
};

using Operators = std::vector<std::unique_ptr<Operator>>;

struct {
  std::unique_ptr<Operator> (*create)(const void* op_desc);
  void (*create_all)(const void* block, Operators* ops);
  std::vector<const void*> (*op_descs_of)(const void* block);
  const std::string& (*string_attribute)(const Operator* op, const std::string& name);
  std::string (*type_of)(const void* op_desc);
  const std::vector<std::string>& (*output_names)(const void* op_desc, const std::string& name);
  const void* (*find_variable)(const void* block, const std::string& name);
  int (*kind_of)(const void* var_desc);
  std::vector<std::int64_t> (*shape_of)(const void* var_desc);
  int (*dtype_of)(const void* var_desc);
  std::size_t block_offset;
} program_calls;

// What a program declares for one load_combine operator.
struct OperatorInfo {
  std::size_t key;
  std::vector<Expectation> expected;
  std::vector<const phi::DenseTensor*> outputs;  // Set when it runs.
};

// Paddle does not say when an operator is destroyed, so this is an LRU cache. An operator that has
// been evicted still loads, but without its shape check.
class RecentOperators {
 public:
  std::optional<OperatorInfo> Take(std::size_t key) {
    const auto found = std::find_if(entries_.begin(), entries_.end(),
                                    [key](const OperatorInfo& info) { return info.key == key; });
    if (found == entries_.end()) return std::nullopt;
    OperatorInfo info = std::move(*found);
    entries_.erase(found);
    return info;
  }

  void Put(OperatorInfo info) {
    Take(info.key);
    if (entries_.size() == kMaxEntries) entries_.pop_front();
    entries_.push_back(std::move(info));
  }

 private:
  static constexpr std::size_t kMaxEntries = 256;
  std::deque<OperatorInfo> entries_;
};

// An executor creates its operators and first runs them on the same thread.
thread_local RecentOperators created_operators;

// `file_path` may hold a whole model; its start and its size tell it from others well enough.
std::size_t KeyOf(std::string_view file_path) {
  return std::hash<std::string_view>()(file_path.substr(0, 4096)) ^ file_path.size();
}

// OpDesc::Block() is inline, so it is not exported. To find the field's offset, this constructs an
// OpDesc with a known block pointer, and searches its bytes for that pointer.
std::size_t FindBlockOffset() {
  void (*construct)(void* op_desc, void* block) = nullptr;
  void (*destroy)(void* op_desc) = nullptr;
  Bind(construct, mangled::kOpDescConstructor);
  Bind(destroy, mangled::kOpDescDestructor);
  std::array<void*, 1024> block{};
  alignas(64) std::array<void*, 1024> op_desc{};
  construct(op_desc.data(), &block);
  const std::size_t index = std::find(op_desc.begin(), op_desc.end(), &block) - op_desc.begin();
  destroy(op_desc.data());
  if (index == op_desc.size()) throw std::runtime_error("its OpDesc has another layout");
  return index * sizeof(void*);
}

std::vector<Expectation> ExpectationsOf(const void* op_desc) {
  constexpr int kDenseTensor = 7;
  const void* block = nullptr;
  std::memcpy(&block, static_cast<const char*>(op_desc) + program_calls.block_offset,
              sizeof(block));
  std::vector<Expectation> expected;
  for (const std::string& name : program_calls.output_names(op_desc, "Out")) {
    expected.push_back({name, std::nullopt});
    const void* variable = block != nullptr ? program_calls.find_variable(block, name) : nullptr;
    if (variable == nullptr || program_calls.kind_of(variable) != kDenseTensor) continue;
    expected.back().dtype = program_calls.dtype_of(variable);
    // A variable that was declared with no shape cannot be told from a scalar.
    if (auto shape = program_calls.shape_of(variable); !shape.empty())
      expected.back().shape = std::move(shape);
  }
  return expected;
}

void RecordOperator(const void* op_desc, const Operator& op) {
  if (program_calls.type_of(op_desc) != "load_combine") return;
  const std::size_t key = KeyOf(program_calls.string_attribute(&op, "file_path"));
  created_operators.Put({key, ExpectationsOf(op_desc), {}});
}

// Replaces OpRegistry::CreateOp, which the predictor calls.
std::unique_ptr<Operator> CreateAndRecord(const void* op_desc) {
  std::unique_ptr<Operator> op = program_calls.create(op_desc);
  RecordOperator(op_desc, *op);
  return op;
}

// Replaces interpreter::CreateAllOps, which the executor calls.
void CreateAllAndRecord(const void* block, Operators* ops) {
  program_calls.create_all(block, ops);
  const std::vector<const void*> op_descs = program_calls.op_descs_of(block);
  if (op_descs.size() != ops->size()) return;
  for (std::size_t i = 0; i < op_descs.size(); ++i) RecordOperator(op_descs[i], *(*ops)[i]);
}

}  // namespace

void HookOperatorCreation(Undo& undo) {
  Bind(program_calls.create, mangled::kCreateOp);
  Bind(program_calls.create_all, mangled::kCreateAllOps);
  Bind(program_calls.op_descs_of, mangled::kBlockAllOps);
  Bind(program_calls.string_attribute, mangled::kOperatorStringAttr);
  Bind(program_calls.type_of, mangled::kOpDescType);
  Bind(program_calls.output_names, mangled::kOpDescOutput);
  Bind(program_calls.find_variable, mangled::kBlockFindVar);
  Bind(program_calls.kind_of, mangled::kVarDescType);
  Bind(program_calls.shape_of, mangled::kVarDescShape);
  Bind(program_calls.dtype_of, mangled::kVarDescDataType);
  program_calls.block_offset = FindBlockOffset();
  Redirect(mangled::kCreateOp, reinterpret_cast<void*>(CreateAndRecord), undo);
  Redirect(mangled::kCreateAllOps, reinterpret_cast<void*>(CreateAllAndRecord), undo);
}

std::vector<Expectation> ExpectationsFor(const std::string& file_path,
                                         const std::vector<Output>& outputs) {
  if (declared_variables) {
    std::vector<Expectation> declared;
    for (const auto& entry : *declared_variables) declared.push_back(entry.second);
    return declared;
  }

  static std::mutex mutex;
  static RecentOperators executed_operators;
  const std::size_t key = KeyOf(file_path);
  std::vector<const phi::DenseTensor*> tensors;
  for (const Output& output : outputs) tensors.push_back(output.tensor);

  const std::lock_guard lock(mutex);
  std::optional<OperatorInfo> info = created_operators.Take(key);
  if (info) {
    info->outputs = tensors;
  } else {
    info = executed_operators.Take(key);  // An executor may run an operator again, on any thread.
  }
  if (!info) return {};
  executed_operators.Put(*info);
  // Other outputs mean another load of the same file, for which the program says nothing.
  return info->outputs == tensors ? info->expected : std::vector<Expectation>();
}

}  // namespace loadcombine::plugin
