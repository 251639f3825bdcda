#pragma once

#include <sys/utsname.h>

#include <string>

namespace gpurun {

inline std::string host_name() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

}  // namespace gpurun
