#include "staging/region.hpp"

namespace gpurun::staging {

Region locate(Address base, int64_t count, const Layout& layout) {
  Region region{base, count, &layout};
  if (count <= 0 || layout.size() == 0) return region;
  region.context = Context::owning(region.lowest());
  if (layout.dense(count)) return region;

  const auto compare = [&](int64_t offset) {
    const Context* other = Context::owning(base + offset);
    if ((other == nullptr) != (region.context == nullptr)) {
      throw Refusal("its datatype spans both host and device memory. Send the two parts in separate calls.");
    }
    region.one_context = region.one_context && other == region.context;
  };
  constexpr int64_t page = 4096;
  if (layout.high(count) - layout.low(count) > page) compare(layout.high(count) - 1);
  if (layout.probes().size() > 2) std::ranges::for_each(layout.probes(), compare);
  return region;
}

}  // namespace gpurun::staging
