#include <loadcombine/loadcombine.h>
#include <loadcombine/tokenizer/tokenizer.h>

#include <iostream>

int main(int, char** argv) {
  loadcombine::LoadOptions options;
  options.selection.only = {"embeddings.*", "encoder.*"};
  const auto weights = loadcombine::Load(argv[1], options);
  if (!weights.ok()) return std::cerr << weights.status() << '\n', 1;

  const auto tokenizer = loadcombine::Tokenizer::Load(argv[1]);
  if (!tokenizer.ok()) return std::cerr << tokenizer.status() << '\n', 1;
  loadcombine::EncodeOptions how = tokenizer->defaults();
  how.padding.reset();
  const auto encoding = tokenizer->Encode({argv[2]}, how);
  if (!encoding.ok()) return std::cerr << encoding.status() << '\n', 1;

  std::cout << weights->values.size() << " tensors, " << encoding->ids.size() << " ids\n";
}
