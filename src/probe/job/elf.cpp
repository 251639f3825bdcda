#include "probe/job/elf.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstring>

#include "base/descriptor.hpp"

namespace gpurun::probe {
namespace {

std::string_view until_null(std::string_view text) { return text.substr(0, text.find('\0')); }

}  // namespace

std::string_view ElfFile::slice(size_t offset, size_t size) const {
  return offset <= bytes_.size() ? bytes_.substr(offset, size) : std::string_view{};
}

template <class Record>
std::optional<Record> ElfFile::record_at(size_t offset) const {
  Record record;
  const auto bytes = slice(offset, sizeof record);
  if (bytes.size() != sizeof record) return std::nullopt;
  std::memcpy(&record, bytes.data(), sizeof record);
  return record;
}

ElfFile::ElfFile(const std::filesystem::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (fstat(file.get(), &status) != 0) return;
  const void* start = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) return;
  bytes_ = {static_cast<const char*>(start), static_cast<size_t>(status.st_size)};
  const auto header = record_at<Elf64_Ehdr>(0);
  if (header && bytes_.starts_with(ELFMAG) && header->e_ident[EI_CLASS] == ELFCLASS64) header_ = header;
}

ElfFile::~ElfFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

std::string_view ElfFile::interpreter() const {
  for (size_t index = 0; header_ && index < header_->e_phnum; ++index) {
    const auto segment = record_at<Elf64_Phdr>(header_->e_phoff + index * sizeof(Elf64_Phdr));
    if (segment && segment->p_type == PT_INTERP) return until_null(slice(segment->p_offset, segment->p_filesz));
  }
  return {};
}

std::string_view ElfFile::section(std::string_view name) const {
  if (!header_) return {};
  const auto section_at = [&, start = header_->e_shoff](size_t index) {
    return record_at<Elf64_Shdr>(start + index * sizeof(Elf64_Shdr));
  };
  const auto names = section_at(header_->e_shstrndx);
  for (size_t index = 0; names && index < header_->e_shnum; ++index) {
    const auto entry = section_at(index);
    if (entry && until_null(slice(names->sh_offset + entry->sh_name, name.size() + 1)) == name) {
      return slice(entry->sh_offset, entry->sh_size);
    }
  }
  return {};
}

}  // namespace gpurun::probe
