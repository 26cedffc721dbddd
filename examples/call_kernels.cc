// Calls each of the load_combine kernels, on files that the save kernels write first.
#include <loadcombine/loadcombine.h>

#include <cstdlib>
#include <iostream>
#include <string>

namespace lc = loadcombine;

void Check(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status.message() << '\n';
  std::exit(1);
}

void Print(const std::string& name, const lc::DenseTensor& tensor) {
  std::cout << name << ": " << lc::NameOf(tensor.dtype()) << ' ' << lc::ToString(tensor.shape())
            << '\n';
}

void WriteFiles(const lc::CPUContext& context) {
  const auto bias = lc::DenseTensor::FromValues<float>({2}, {0.5, -1}).value();
  const auto weight = lc::DenseTensor::FromValues<float>({3, 2}, {1, 2, 3, 4, 5, 6}).value();
  Check(lc::SaveCombineKernel<float>(context, {&bias, &weight}, "dense.pdiparams",
                                     /*overwrite=*/true, /*save_as_fp16=*/false,
                                     /*save_to_memory=*/false, /*out=*/nullptr));

  lc::Vocab vocab;
  vocab.Add("hello", 0);
  vocab.Add("café", 1);
  Check(lc::SaveCombineVocabKernel<float>(context, {&vocab}, "vocab.pdiparams",
                                          /*overwrite=*/true, /*save_as_fp16=*/false,
                                          /*save_to_memory=*/false, /*out=*/nullptr));

  lc::RawTensor raw;
  *raw.GetMutable<lc::DenseTensor>() = weight;
  Check(lc::SaveCombineExtendedKernel<float>(context, {&vocab, &raw}, "mixed.pdiparams",
                                             /*overwrite=*/true, /*save_as_fp16=*/false,
                                             /*save_to_memory=*/false, /*out=*/nullptr));
}

void LoadDenseTensors(const lc::CPUContext& context) {
  lc::DenseTensor bias;
  lc::DenseTensor weight;
  Check(lc::LoadCombineKernel<float>(context, "dense.pdiparams", /*load_as_fp16=*/false,
                                     /*model_from_memory=*/false, {&bias, &weight}));
  Print("weight", weight);
  std::cout << "bias[0] = " << bias.values<float>().value()[0] << '\n';
}

void LoadAsFloat16(const lc::CPUContext& context) {
  lc::DenseTensor bias;
  lc::DenseTensor weight;
  Check(lc::LoadCombineKernel<float>(context, "dense.pdiparams", /*load_as_fp16=*/true,
                                     /*model_from_memory=*/false, {&bias, &weight}));
  Print("cast weight", weight);
}

void LoadVocabulary(const lc::CPUContext& context) {
  lc::Vocab vocab;
  Check(lc::LoadCombineVocabKernel<float>(context, "vocab.pdiparams", /*load_as_fp16=*/false,
                                          /*model_from_memory=*/false, {&vocab}));
  std::cout << "café has id " << vocab.Find("café").value_or(-1) << '\n';
}

void LoadMixedFile(const lc::CPUContext& context) {
  lc::Vocab vocab;
  lc::RawTensor raw;  // An empty RawTensor receives a dense tensor.
  Check(lc::LoadCombineExtendedKernel<float>(context, "mixed.pdiparams", /*load_as_fp16=*/false,
                                             /*model_from_memory=*/false, {&vocab, &raw}));
  std::cout << vocab.size() << " tokens\n";
  Print("raw", *raw.Get<lc::DenseTensor>());
}

void HandleAnError(const lc::CPUContext& context) {
  lc::DenseTensor bias;
  lc::DenseTensor weight;
  const absl::Status status =
      lc::LoadCombineKernel<float>(context, "absent.pdiparams", /*load_as_fp16=*/false,
                                   /*model_from_memory=*/false, {&bias, &weight});
  if (lc::ErrorKindOf(status) == lc::ErrorKind::kMissing) {
    std::cout << "download it first: " << status.message() << '\n';
  }
}

int main() {
  const lc::CPUContext context;
  WriteFiles(context);
  LoadDenseTensors(context);
  LoadAsFloat16(context);
  LoadVocabulary(context);
  LoadMixedFile(context);
  HandleAnError(context);
}
