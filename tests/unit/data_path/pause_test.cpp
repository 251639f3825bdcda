#include "coll/pause.hpp"

#include <gtest/gtest.h>

namespace gpurun::coll {
namespace {

/// How many of the calls try a kernel, if every so many kernels are late.
int kernels_in(int calls, int late_every) {
  Pause pause;
  int kernels = 0;
  for (int call = 0; call < calls; ++call) {
    if (!pause.holds()) pause.note(++kernels % late_every == 0);
  }
  return kernels;
}

TEST(Pause, KernelsThatAreOftenLateAreSeldomTried) {
  EXPECT_LT(kernels_in(10000, 1), 25);
  EXPECT_LT(kernels_in(10000, 2), 50);
}

TEST(Pause, ARareLateKernelCostsOneCall) { EXPECT_EQ(kernels_in(1010, 100), 1000); }

}  // namespace
}  // namespace gpurun::coll
