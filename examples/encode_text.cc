#include <loadcombine/tokenizer/tokenizer.h>

#include <iostream>

int main(int, char** argv) {
  const auto tokenizer = loadcombine::Tokenizer::Load(argv[1]);
  if (!tokenizer.ok()) {
    std::cerr << tokenizer.status().message() << '\n';
    return 1;
  }
  const auto encoding = tokenizer->Encode(argv[2]);
  if (!encoding.ok()) {
    std::cerr << encoding.status().message() << '\n';
    return 1;
  }
  for (const std::int32_t id : encoding->ids) std::cout << id << '\n';
}
