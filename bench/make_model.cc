// Writes one of the workloads as a plain parameter file.
#include <iostream>
#include <map>

#include "bench/workloads.h"
#include "loadcombine/serialize/save.h"

int main(int argc, char** argv) {
  namespace bench = loadcombine::bench;
  const std::map<std::string, bench::Workload (*)()> workloads = {
      {"bert", bench::BertBase}, {"tiny", bench::TinyTensors}, {"vocab", bench::MultilingualVocab}};
  if (argc != 3 || !workloads.contains(argv[1])) {
    std::cerr << "usage: make_model bert|tiny|vocab OUT.pdiparams\n";
    return 2;
  }
  const bench::Workload model = workloads.find(argv[1])->second();
  const absl::Status status = model.ok() ? Save(RefsTo(*model), argv[2]) : model.status();
  if (!status.ok()) std::cerr << "make_model: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
