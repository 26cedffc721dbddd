// A toy inference engine that registers load_combine as one of its ops.
//
//   engine_op PROGRAM PARAMETERS
#include <loadcombine/loadcombine.h>

#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace lc = loadcombine;

// The engine's own types: variables by name, a node of the graph, and a table of ops.
using Variable = std::variant<lc::DenseTensor, lc::Vocab>;
using Scope = std::map<std::string, Variable>;

struct Node {
  std::string type;
  std::map<std::string, lc::Attribute> attributes;
  std::vector<std::string> outputs;
};

using OpTable = std::map<std::string, std::function<absl::Status(const Node&, Scope&)>>;

// The op: it finds the node's outputs in the scope, and lets the registry choose the kernel.
absl::Status RunLoadCombine(const Node& node, Scope& scope) {
  lc::OpArguments arguments{.attributes = node.attributes};
  for (const std::string& name : node.outputs) {
    std::visit([&](auto& value) { arguments.outputs.emplace_back(&value); }, scope.at(name));
  }
  const lc::CPUContext context;
  return lc::KernelRegistry::Global().Run(node.type, context, arguments);
}

// Declares the program's variables, and returns a node that loads them. ReadProgram sorts them by
// name, which is the order of the records in the file.
absl::StatusOr<Node> MakeLoadNode(const std::string& program, const std::string& parameters,
                                  Scope& scope) {
  const auto variables = lc::ReadProgram(program);
  if (!variables.ok()) return variables.status();

  Node node{.type = "load_combine", .attributes = {{"file_path", parameters}}};
  for (const lc::RecordSpec& variable : *variables) {
    const std::string name = variable.name.value_or("");
    const bool is_vocab = variable.kind == lc::RecordKind::kVocab;
    scope[name] = is_vocab ? Variable(lc::Vocab()) : Variable(lc::DenseTensor());
    node.outputs.push_back(name);
  }
  return node;
}

int main(int, char** argv) {
  const OpTable ops = {{"load_combine", RunLoadCombine}};

  Scope scope;
  const absl::StatusOr<Node> node = MakeLoadNode(argv[1], argv[2], scope);
  const absl::Status status = node.ok() ? ops.at(node->type)(*node, scope) : node.status();
  if (!status.ok()) {
    std::cerr << lc::NameOf(lc::ErrorKindOf(status)) << ": " << status.message() << '\n';
    return 1;
  }

  for (const auto& [name, variable] : scope) {
    const auto* tensor = std::get_if<lc::DenseTensor>(&variable);
    if (tensor != nullptr) std::cout << name << ' ' << lc::ToString(tensor->shape()) << '\n';
  }
}
