#pragma once

#include <algorithm>

namespace gpurun::coll {

/// How many calls are declined after a kernel has been late, which depends on the program's own kernels.
class Pause {
 public:
  /// Call it once for each call.
  bool holds() { return calls_left_ > 0 && calls_left_-- > 0; }

  void note(bool was_late) {
    constexpr int longest = 1024;
    // Where ranks take turns, every second kernel may be on time, and one that is late costs what several save.
    constexpr int makes_up_for_one = 8;
    on_time_ = was_late ? 0 : std::min(on_time_ + 1, makes_up_for_one);
    if (on_time_ == makes_up_for_one) length_ = 0;
    if (was_late) calls_left_ = length_ = std::min(2 * length_ + 1, longest);
  }

 private:
  int length_ = 0;
  int calls_left_ = 0;
  /// In a row.
  int on_time_ = 0;
};

}  // namespace gpurun::coll
