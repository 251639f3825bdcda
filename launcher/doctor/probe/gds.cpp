#include <fcntl.h>
#include <fmt/format.h>

#include <cstring>
#include <filesystem>
#include <numeric>

#include "base/descriptor.hpp"
#include "base/environment.hpp"
#include "doctor/probe/cufile_abi.hpp"
#include "doctor/probe/support.hpp"

#define CUFILE(function, ...) find_function<decltype(cufile::function)>(library, #function)(__VA_ARGS__)
#define CUFILE_OR_THROW(function, ...) check(#function, CUFILE(function, __VA_ARGS__).error)

namespace gpurun::doctor {
namespace {

constexpr std::size_t file_size = 1 << 20;

void check(const char* call, ssize_t error) {
  if (error != 0) throw std::runtime_error(fmt::format("{} fails with error {}", call, error));
}

void* find_cufile() {
  if (void* library = dlopen("libcufile.so.0", RTLD_LAZY)) return library;
  for (const auto& toolkit :
       {variable("CUDA_HOME"), variable("CUDA_PATH"), std::optional<std::string>("/usr/local/cuda")}) {
    if (void* library = toolkit ? dlopen((*toolkit + "/lib64/libcufile.so.0").c_str(), RTLD_LAZY) : nullptr)
      return library;
  }
  return nullptr;
}

void open_driver(void* library) {
  CUFILE_OR_THROW(cuFileDriverOpen);
  say("opened");
  cufile::Properties properties{};
  CUFILE_OR_THROW(cuFileDriverGetProperties, &properties);
  if (properties.major_version != 0) {
    say("driver", fmt::format("nvidia-fs {}.{}", properties.major_version, properties.minor_version));
  } else if ((properties.supported & cufile::nvme_p2p_bit) != 0) {
    say("driver", "the kernel's peer-to-peer DMA");
  }
  bool forced = false;
  if (dlsym(library, "cuFileGetParameterBool") != nullptr) {
    CUFILE(cuFileGetParameterBool, cufile::force_compat_mode_parameter, &forced);
  }
  if (forced) say("forced");
}

/// The answer depends on the file system, so the file lies where the user works, if that can be written.
class TestFile {
 public:
  TestFile(const std::vector<int>& values, const std::filesystem::path& scratch) {
    for (const auto& folder : {std::filesystem::current_path(), scratch}) {
      name_ = folder / ".gpurun-doctor-XXXXXX";
      const Descriptor file(mkstemp(name_.data()));
      if (file.get() < 0) continue;
      if (write(file.get(), values.data(), file_size) == file_size && fsync(file.get()) == 0) {
        say("file", name_);
        return;
      }
      unlink(name_.c_str());
    }
    throw std::runtime_error(fmt::format("no test file can be written: {}", std::strerror(errno)));
  }
  TestFile(const TestFile&) = delete;
  TestFile& operator=(const TestFile&) = delete;
  ~TestFile() { unlink(name_.c_str()); }

  [[nodiscard]] int open_for_reading() const {
    const int direct = open(name_.c_str(), O_RDONLY | O_DIRECT);
    if (direct >= 0) say("direct");
    return direct >= 0 ? direct : open(name_.c_str(), O_RDONLY);
  }

 private:
  std::string name_;
};

void read_in_a_batch(void* library, void* handle, void* buffer) {
  void* batch = nullptr;
  cufile::BatchRead read{.buffer = buffer, .size = file_size, .handle = handle};
  CUFILE_OR_THROW(cuFileBatchIOSetUp, &batch, 1);
  CUFILE_OR_THROW(cuFileBatchIOSubmit, batch, 1, &read, 0);
  cufile::BatchEvent event{};
  for (unsigned count = 0; count == 0;) {
    timespec limit{1, 0};
    count = 1;
    CUFILE_OR_THROW(cuFileBatchIOGetStatus, batch, 1, &count, &event, &limit);
  }
  if (event.status != cufile::batch_complete || event.result < 0) check("the read", std::abs(event.result));
}

/// Says `key=works` or why not.
template <class Read>
bool try_reading(const char* key, const std::vector<int>& expected, const Read& read) {
  try {
    const DeviceArray buffer(std::vector<int>(expected.size()));
    read(buffer.data());
    if (buffer.values() != expected) throw std::runtime_error("the data is wrong");
    say(key, "works");
    return true;
  } catch (const std::runtime_error& failure) {
    say(key, failure.what());
    return false;
  }
}

}  // namespace

void probe_gds(Arguments arguments) {
  void* library = find_cufile();
  if (library == nullptr) return say("absent", "cuFile is not installed");
  try {
    use_gpu(0);
  } catch (const std::runtime_error& failure) {
    return say("absent", fmt::format("cuFile has no GPU to use: {}", failure.what()));
  }
  open_driver(library);

  std::vector<int> values(file_size / sizeof(int));
  std::iota(values.begin(), values.end(), 1);
  const TestFile file(values, arguments[0]);
  cufile::Description description{.descriptor = file.open_for_reading()};
  void* handle = nullptr;
  const bool reads = try_reading("read", values, [&](void* buffer) {
    CUFILE_OR_THROW(cuFileHandleRegister, &handle, &description);
    const ssize_t size = CUFILE(cuFileRead, handle, buffer, file_size, 0, 0);
    if (size < 0) check("cuFileRead", size == -1 ? errno : -size);
  });
  if (reads) try_reading("batch", values, [&](void* buffer) { read_in_a_batch(library, handle, buffer); });
}

}  // namespace gpurun::doctor
