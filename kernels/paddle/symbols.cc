#include "kernels/paddle/symbols.h"

#include <cxxabi.h>
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <memory>
#include <stdexcept>

namespace loadcombine::plugin {
namespace {

std::string Demangled(const char* mangled) {
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), std::free);
  const std::string text = name ? name.get() : mangled;
  return text.substr(0, text.find('('));
}

template <typename T>
T* At(std::uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr): ELF gives numbers.
}

struct Slot {
  void** address;
  bool read_only;
};

struct SlotSearch {
  const char* mangled;
  std::vector<Slot> found;
};

// A dl_iterate_phdr callback. Finds the GOT slots of one library's PLT relocations for a symbol.
int CollectSlots(dl_phdr_info* library, std::size_t /*size*/, void* data) {
  auto& search = *static_cast<SlotSearch*>(data);
  const std::uintptr_t base = library->dlpi_addr;
  const std::uintptr_t page = getpagesize();
  const ElfW(Dyn)* entry = nullptr;
  std::uintptr_t read_only_begin = 0;
  std::uintptr_t read_only_end = 0;
  for (int i = 0; i < library->dlpi_phnum; ++i) {
    const ElfW(Phdr)& segment = library->dlpi_phdr[i];
    if (segment.p_type == PT_DYNAMIC) entry = At<ElfW(Dyn)>(base + segment.p_vaddr);
    if (segment.p_type == PT_GNU_RELRO) {  // Only its whole pages are protected.
      read_only_begin = base + segment.p_vaddr;
      read_only_end = (read_only_begin + segment.p_memsz) / page * page;
    }
  }

  const ElfW(Sym)* symbols = nullptr;
  const char* names = nullptr;
  const ElfW(Rela)* relocations = nullptr;
  std::size_t relocation_count = 0;
  for (; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    // Some loaders have added the base to these already.
    const std::uintptr_t address = entry->d_un.d_ptr + (entry->d_un.d_ptr < base ? base : 0);
    if (entry->d_tag == DT_SYMTAB) symbols = At<ElfW(Sym)>(address);
    if (entry->d_tag == DT_STRTAB) names = At<char>(address);
    if (entry->d_tag == DT_JMPREL) relocations = At<ElfW(Rela)>(address);
    if (entry->d_tag == DT_PLTRELSZ) relocation_count = entry->d_un.d_val / sizeof(ElfW(Rela));
  }
  if (symbols == nullptr || names == nullptr || relocations == nullptr) return 0;

  for (std::size_t i = 0; i < relocation_count; ++i) {
    if (std::strcmp(names + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name, search.mangled) !=
        0)
      continue;
    const std::uintptr_t slot = base + relocations[i].r_offset;
    search.found.push_back({At<void*>(slot), slot >= read_only_begin && slot < read_only_end});
  }
  return 0;
}

bool Store(const Slot& slot, void* target) {
  const std::uintptr_t size = getpagesize();
  void* page = At<void>(reinterpret_cast<std::uintptr_t>(slot.address) / size * size);
  if (slot.read_only && mprotect(page, size, PROT_READ | PROT_WRITE) != 0) return false;
  __atomic_store_n(slot.address, target, __ATOMIC_RELEASE);
  if (slot.read_only) mprotect(page, size, PROT_READ);
  return true;
}

}  // namespace

void* RequireSymbol(const char* mangled) {
  // The default scope of a library includes all that it links to, however those were opened.
  if (void* symbol = dlsym(RTLD_DEFAULT, mangled)) return symbol;
  throw std::runtime_error("it does not export " + Demangled(mangled));
}

void Redirect(const char* mangled, void* replacement, Undo& undo) {
  SlotSearch search{mangled, {}};
  dl_iterate_phdr(CollectSlots, &search);
  if (search.found.empty()) {
    throw std::runtime_error("its calls of " + Demangled(mangled) + " cannot be redirected");
  }
  for (const Slot& slot : search.found) {
    undo.emplace_back([slot, original = *slot.address] { Store(slot, original); });
    if (!Store(slot, replacement))
      throw std::runtime_error("its global offset table cannot be made writable");
  }
}

}  // namespace loadcombine::plugin
