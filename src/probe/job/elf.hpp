#pragma once

#include <elf.h>

#include <filesystem>
#include <optional>
#include <string_view>

namespace gpurun::probe {

/// A 64-bit ELF file, mapped for reading. Any other file, and any part that lies outside the file, reads as empty.
class ElfFile {
 public:
  explicit ElfFile(const std::filesystem::path& path);
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;
  ~ElfFile();

  /// The dynamic loader that the program asks for; empty if it is linked statically, or is a library.
  [[nodiscard]] std::string_view interpreter() const;
  [[nodiscard]] std::string_view section(std::string_view name) const;

 private:
  [[nodiscard]] std::string_view slice(size_t offset, size_t size) const;
  template <class Record>
  std::optional<Record> record_at(size_t offset) const;

  std::string_view bytes_;
  std::optional<Elf64_Ehdr> header_;
};

}  // namespace gpurun::probe
