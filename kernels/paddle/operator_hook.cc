#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string_view>

#include "kernels/paddle/hooks.h"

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
  std::size_t block_offset;
} program_calls;

// Executors make their operators and first run them on one thread, in that order.
thread_local std::map<std::size_t, std::vector<Expectation>> notes;

// `file_path` may hold a whole model; its start and its size tell it from others well enough.
std::size_t KeyOf(std::string_view file_path) {
  return std::hash<std::string_view>()(file_path.substr(0, 4096)) ^ file_path.size();
}

// OpDesc::Block() is inline, so it is not exported. Where an OpDesc keeps its block shows from
// making one with a block that can be recognised.
std::size_t FindBlockOffset() {
  void (*construct)(void* op_desc, void* block) = nullptr;
  void (*destroy)(void* op_desc) = nullptr;
  Bind(construct, "_ZN6paddle9framework6OpDescC1EPNS0_9BlockDescE");
  Bind(destroy, "_ZN6paddle9framework6OpDescD1Ev");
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
    // A variable that was declared with no shape cannot be told from a scalar.
    if (auto shape = program_calls.shape_of(variable); !shape.empty())
      expected.back().shape = std::move(shape);
  }
  return expected;
}

void Note(const void* op_desc, const Operator& op) {
  if (program_calls.type_of(op_desc) != "load_combine") return;
  notes[KeyOf(program_calls.string_attribute(&op, "file_path"))] = ExpectationsOf(op_desc);
}

// The predictor's way.
std::unique_ptr<Operator> CreateAndNote(const void* op_desc) {
  std::unique_ptr<Operator> op = program_calls.create(op_desc);
  Note(op_desc, *op);
  return op;
}

// The executor's way.
void CreateAllAndNote(const void* block, Operators* ops) {
  program_calls.create_all(block, ops);
  const std::vector<const void*> op_descs = program_calls.op_descs_of(block);
  if (op_descs.size() != ops->size()) return;
  for (std::size_t i = 0; i < op_descs.size(); ++i) Note(op_descs[i], *(*ops)[i]);
}

}  // namespace

void HookOperatorCreation(Undo& undo) {
  constexpr const char* kCreate = "_ZN6paddle9framework10OpRegistry8CreateOpERKNS0_6OpDescE";
  constexpr const char* kCreateAll =
      "_ZN6paddle9framework11interpreter12CreateAllOpsERKNS0_9BlockDescEPSt6vectorISt10unique_ptr"
      "INS0_12OperatorBaseESt14default_deleteIS7_EESaISA_EE";
  Bind(program_calls.create, kCreate);
  Bind(program_calls.create_all, kCreateAll);
  Bind(program_calls.op_descs_of, "_ZNK6paddle9framework9BlockDesc6AllOpsEv");
  Bind(program_calls.string_attribute,
       "_ZNK6paddle9framework12OperatorBase4AttrI" LC_MANGLED_STRING "EERKT_RKS8_");
  Bind(program_calls.type_of, "_ZNK6paddle9framework6OpDesc4TypeB5cxx11Ev");
  Bind(program_calls.output_names, "_ZNK6paddle9framework6OpDesc6OutputERK" LC_MANGLED_STRING);
  Bind(program_calls.find_variable,
       "_ZNK6paddle9framework9BlockDesc16FindVarRecursiveERK" LC_MANGLED_STRING);
  Bind(program_calls.kind_of, "_ZNK6paddle9framework7VarDesc7GetTypeEv");
  Bind(program_calls.shape_of, "_ZNK6paddle9framework7VarDesc8GetShapeEv");
  program_calls.block_offset = FindBlockOffset();
  Redirect(kCreate, reinterpret_cast<void*>(CreateAndNote), undo);
  Redirect(kCreateAll, reinterpret_cast<void*>(CreateAllAndNote), undo);
}

std::vector<Expectation> ExpectationsFor(const std::string& file_path,
                                         const std::vector<Output>& outputs) {
  if (!declared_shapes.empty()) {
    std::vector<Expectation> declared;
    for (const auto& [name, shape] : declared_shapes) declared.push_back({name, shape});
    return declared;
  }

  // An executor runs an operator again without making it again, on any thread. It is then known by
  // its outputs, which keeps the note from a load of the same file that has no program.
  struct Run {
    std::vector<const phi::DenseTensor*> tensors;
    std::vector<Expectation> expected;
  };
  static std::mutex mutex;
  static std::map<std::size_t, Run> last_runs;

  const std::size_t key = KeyOf(file_path);
  Run run;
  for (const Output& output : outputs) run.tensors.push_back(output.tensor);
  const std::lock_guard lock(mutex);
  if (auto note = notes.extract(key)) {
    run.expected = std::move(note.mapped());
    return (last_runs[key] = std::move(run)).expected;
  }
  const auto last = last_runs.find(key);
  return last != last_runs.end() && last->second.tensors == run.tensors ? last->second.expected
                                                                        : run.expected;
}

}  // namespace loadcombine::plugin
