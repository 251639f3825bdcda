#include <fmt/format.h>
#include <ucp/api/ucp.h>

#include <filesystem>

#include "base/text.hpp"
#include "doctor/probe/support.hpp"

#define UCX(function, ...) find_function<decltype(function)>(ucx, #function)(__VA_ARGS__)

namespace gpurun::doctor {
namespace {

/// The UCX that the MPI brings with it, or has beside it, or else the system's.
void* find_ucx(const std::filesystem::path& mpi) {
  constexpr const char* name = "libucp.so.0";
  if (!mpi.empty() && dlopen(mpi.c_str(), RTLD_LAZY) != nullptr) {
    if (void* linked = dlopen(name, RTLD_LAZY | RTLD_NOLOAD)) {
      if (!mpi.filename().native().starts_with("libmpi.so.40")) say("needed");
      return linked;
    }
  }
  void* beside = mpi.has_parent_path() ? dlopen((mpi.parent_path() / name).c_str(), RTLD_LAZY) : nullptr;
  return beside != nullptr ? beside : dlopen(name, RTLD_LAZY);
}

/// UCX has no call that lists a context's transports, but it prints them: `resource 0 : md 0 ... self/memory`.
void say_transports(void* ucx, ucp_context_h context) {
  char* text = nullptr;
  std::size_t size = 0;
  FILE* stream = open_memstream(&text, &size);
  UCX(ucp_context_print_info, context, stream);
  std::fclose(stream);
  for (const std::string& line : split(text, "\n")) {
    if (contains(line, " resource ")) say("transport", split(split(line).back(), "/").front());
  }
  std::free(text);
}

}  // namespace

void probe_ucx(Arguments arguments) {
  try {
    use_gpu(0);
    say("gpu");
  } catch (const std::runtime_error&) {
    // The gpu check says why.
  }
  void* ucx = find_ucx(arguments[0]);
  if (ucx == nullptr) return say("absent");
  report_signals();
  if (Dl_info info{}; dladdr(dlsym(ucx, "ucp_get_version_string"), &info) != 0) say("library", info.dli_fname);
  say("version", UCX(ucp_get_version_string));

  const auto check = [&](const char* call, ucs_status_t status) {
    if (status != UCS_OK) throw std::runtime_error(fmt::format("{} gave \"{}\"", call, UCX(ucs_status_string, status)));
  };
  ucp_params_t features{};
  features.field_mask = UCP_PARAM_FIELD_FEATURES;
  features.features = UCP_FEATURE_TAG;
  ucp_context_h context = nullptr;
  check("ucp_init", UCX(ucp_init_version, UCP_API_MAJOR, UCP_API_MINOR, &features, nullptr, &context));
  const ucp_worker_params_t defaults{};
  ucp_worker_h worker = nullptr;
  check("ucp_worker_create", UCX(ucp_worker_create, context, &defaults, &worker));
  say("opens");
  say_transports(ucx, context);

  ucp_context_attr_t attributes{};
  attributes.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES;
  check("ucp_context_query", UCX(ucp_context_query, context, &attributes));
  say("cuda", (attributes.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) != 0 ? "yes" : "no");
  UCX(ucp_worker_destroy, worker);
  UCX(ucp_cleanup, context);
}

}  // namespace gpurun::doctor
