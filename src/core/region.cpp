#include "core/region.hpp"

#include "device/box_list.hpp"

namespace gpurun::core {

std::optional<device::Box> Region::short_box() const {
  return one_context && bytes() <= device::BoxList::longest ? layout->box(base, count) : std::nullopt;
}

Region stretch(Address start, int64_t bytes, Context* context) {
  static const auto& one_byte = *new Layout(Layout::of_bytes(1));
  return {start, bytes, &one_byte, context};
}

Region locate(Address base, int64_t count, const Layout& layout) {
  Region region{base, count, &layout};
  if (count <= 0 || layout.size() == 0) return region;
  region.context = Context::owning(region.lowest());
  if (layout.dense(count)) return region;

  std::vector<int64_t> probes = layout.probes().size() > 2 ? layout.probes() : std::vector<int64_t>{};
  probes.insert(probes.end(), {layout.low(count), layout.high(count) - 1});
  bool on_host = false;
  for (const int64_t offset : probes) {
    const Context* context = Context::owning(base + offset);
    on_host = on_host || context == nullptr;
    region.one_context = region.one_context && context == region.context;
  }
  if (!on_host || region.one_context) return region;
  const auto on_gpu = std::ranges::find_if(probes, [&](int64_t offset) { return out_of_cpu_reach(base + offset); });
  if (on_gpu == probes.end()) return {base, count, &layout};
  return {base, count, &layout, Context::owning(base + *on_gpu), false, true};
}

bool out_of_cpu_reach(Address address) { return Context::owning(address) != nullptr && !device::is_managed(address); }

}  // namespace gpurun::core
