#include "preload/weak_references.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <span>
#include <string_view>
#include <vector>

namespace gpurun::preload {
namespace {

struct Reference {
  const char* name;
  void** slot;
  bool read_only;
};

int collect(dl_phdr_info* object, size_t, void* result) {
  const ElfW(Dyn)* dynamic = nullptr;
  ElfW(Addr) read_only_start = 0;
  ElfW(Addr) read_only_end = 0;
  const auto page = static_cast<ElfW(Addr)>(getpagesize());
  for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    const ElfW(Addr) start = object->dlpi_addr + segment.p_vaddr;
    if (segment.p_type == PT_DYNAMIC) dynamic = reinterpret_cast<const ElfW(Dyn)*>(start);
    if (segment.p_type != PT_GNU_RELRO) continue;
    read_only_start = start / page * page;
    read_only_end = (start + segment.p_memsz) / page * page;
  }
  const auto entry = [&](ElfW(Sxword) tag) -> ElfW(Addr) {
    for (const auto* each = dynamic; each != nullptr && each->d_tag != DT_NULL; ++each) {
      if (each->d_tag == tag) return each->d_un.d_ptr;
    }
    return 0;
  };
  // The loader makes these addresses absolute where it may write to them.
  const auto address = [&](ElfW(Sxword) tag) {
    return entry(tag) + (entry(tag) < object->dlpi_addr ? object->dlpi_addr : 0);
  };
  if (entry(DT_RELA) == 0) return 0;
  const auto* symbols = reinterpret_cast<const ElfW(Sym)*>(address(DT_SYMTAB));
  const auto* names = reinterpret_cast<const char*>(address(DT_STRTAB));
  const std::span all(reinterpret_cast<const ElfW(Rela)*>(address(DT_RELA)), entry(DT_RELASZ) / sizeof(ElfW(Rela)));
  for (const auto& relocation : all.subspan(entry(DT_RELACOUNT))) {
    const auto& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
    if (ELF64_ST_BIND(symbol.st_info) != STB_WEAK || symbol.st_shndx != SHN_UNDEF) continue;
    const char* name = names + symbol.st_name;
    if (std::string_view(name).find("MPI") > 1) continue;
    const ElfW(Addr) slot = object->dlpi_addr + relocation.r_offset;
    static_cast<std::vector<Reference>*>(result)->push_back(
        {name, reinterpret_cast<void**>(slot), slot >= read_only_start && slot < read_only_end});
  }
  return 0;
}

}  // namespace

void clear_weak_references(const std::function<bool(const char* name)>& is_missing) {
  std::vector<Reference> references;
  dl_iterate_phdr(collect, &references);
  const auto page = static_cast<uintptr_t>(getpagesize());
  for (const auto& [name, slot, read_only] : references) {
    if (*slot == nullptr || !is_missing(name)) continue;
    void* start = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(slot) / page * page);
    if (read_only && mprotect(start, page, PROT_READ | PROT_WRITE) != 0) continue;
    *slot = nullptr;
    if (read_only) mprotect(start, page, PROT_READ);
  }
}

}  // namespace gpurun::preload
