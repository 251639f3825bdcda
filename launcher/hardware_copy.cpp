#include "hardware_copy.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <nlohmann/json.hpp>

#include "base/text.hpp"

namespace gpurun::probe {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NvmlDevice, pci, uuid, model, exclusive, mig_enabled, mig_uuids)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NvmlAnswer, problem, driver_version, devices)

}  // namespace gpurun::probe

namespace gpurun {

using nlohmann::json;

HardwareCopy::HardwareCopy(const rank::Hardware& hardware, const std::string& launch_id)
    : file_(memfd_create("gpurun-hardware", MFD_CLOEXEC)) {
  // MessagePack takes any bytes as text. A short write leaves it unreadable, which is harmless.
  const auto bytes = json::to_msgpack(
      {{"launch", launch_id}, {"topology", probe::save_this_machine(hardware.topology)}, {"nvml", hardware.nvml}});
  rlimit file_size{};
  getrlimit(RLIMIT_FSIZE, &file_size);
  if (bytes.size() > file_size.rlim_cur || write(file_.get(), bytes.data(), bytes.size()) < 0) file_ = {};
}

std::string HardwareCopy::path() const { return file_ ? fmt::format("/proc/{}/fd/{}", getpid(), file_.get()) : ""; }

std::optional<rank::Hardware> HardwareCopy::read(const std::string& path, const std::string& launch_id) {
  // In a namespace of its own, the rank may see another process under that number.
  std::error_code unseen;
  if (!std::filesystem::read_symlink(path, unseen).native().starts_with("/memfd:gpurun-hardware")) return std::nullopt;
  const json copy = json::from_msgpack(read_file(path), true, false);
  if (!copy.is_object() || copy["launch"] != launch_id) return std::nullopt;
  const auto topology = probe::restore_this_machine(copy["topology"]);
  return topology ? std::optional(rank::Hardware{topology, copy["nvml"]}) : std::nullopt;
}

}  // namespace gpurun
