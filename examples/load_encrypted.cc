#include <loadcombine/loadcombine.h>

#include <fstream>
#include <iostream>
#include <iterator>

// Put your cipher here, and remove its padding.
std::string ReadAndDecrypt(const char* path) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes(std::istreambuf_iterator<char>(file), {});
  for (char& byte : bytes) byte ^= 0x5a;
  return bytes;
}

int main(int, char** argv) {
  const auto variables = loadcombine::ParseProgram(ReadAndDecrypt(argv[1]));
  if (!variables.ok()) {
    std::cerr << variables.status().message() << '\n';
    return 1;
  }

  loadcombine::Model model;
  model.parts.push_back({loadcombine::OwnMemory(ReadAndDecrypt(argv[2])), *variables});
  const auto loaded = loadcombine::Load(model);
  if (!loaded.ok()) {
    std::cerr << loaded.status().message() << '\n';
    return 1;
  }

  for (const loadcombine::Record& record : loaded->records) std::cout << KeyOf(record) << '\n';
}
