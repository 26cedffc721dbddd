// Writes a BERT-base-sized parameter file, for when Paddle is not there to export one.
#include <iostream>

#include "bench/workloads.h"
#include "loadcombine/serialize/save.h"

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: make_model OUT.pdiparams\n";
    return 2;
  }
  const loadcombine::bench::Workload model = loadcombine::bench::BertBase();
  const absl::Status status = model.ok() ? Save(RefsTo(*model), argv[1]) : model.status();
  if (!status.ok()) std::cerr << "make_model: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
