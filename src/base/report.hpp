#pragma once

#include <string_view>

namespace gpurun::report {

/// Appends the line `key value` to the rank's report file; does nothing without `--report`.
///
///   gpu PCI_ID        a GPU that the rank used, one line each
///   buffers MODE      staged or direct
///   bytes.PATH COUNT  bytes that went by staged, shared_memory, ipc or kernel; lines add up
///   retry CALL        one line for each retry
void record(std::string_view key, std::string_view value);

}  // namespace gpurun::report
