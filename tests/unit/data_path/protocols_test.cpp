// Two members of one node, in one process. The test carries their match messages.
#include <gtest/gtest.h>
#include <unistd.h>

#include <list>
#include <numeric>
#include <random>
#include <thread>

#include "core/progress.hpp"
#include "device/device_pool.hpp"
#include "device/kernels.hpp"
#include "device/options.hpp"
#include "p2p/delivery.hpp"
#include "p2p/outbox.hpp"
#include "programs/buffers/gpu.hpp"

namespace gpurun::p2p {
namespace {

using gpu::Kind;
using State = shm::Descriptor::State;

constexpr int eager_size = 20000;
/// With four bytes more, no kernel copies it.
constexpr int large_size = 100000;
constexpr shm::Envelope to_receiver{1, 1, 7};
constexpr shm::Envelope from_sender{1, 0, 7};

size_t launches() { return reinterpret_cast<size_t (*)()>(gpu::driver_symbol("fake_cuda_launches"))(); }

struct Payload {
  Payload(int bytes, int first, Kind kind = Kind::plain) : memory(kind, bytes), layout(core::Layout::of_bytes(bytes)) {
    fill(first);
  }

  [[nodiscard]] std::vector<int> counting(int first) const {
    std::vector<int> values(memory.size() / sizeof(int));
    std::iota(values.begin(), values.end(), first);
    return values;
  }
  /// Its rows are then sent last first, in planes.
  void turn_over() {
    constexpr int64_t row = 100;
    constexpr int64_t rows = 10;
    core::Layout plane;
    plane.append(core::Layout::of_bytes(row), row * (rows - 1), rows, -row);
    layout = {};
    layout.append(plane, 0, static_cast<int64_t>(memory.size()) / (row * rows), row * rows);
    layout.finish(static_cast<int64_t>(memory.size()));
  }
  void fill(int first) const { memory.write(counting(first)); }
  [[nodiscard]] bool counts_from(int first) const { return memory.read<int>() == counting(first); }
  [[nodiscard]] core::Region region() const {
    return core::locate(reinterpret_cast<device::Address>(memory.data()), 1, layout);
  }

  gpu::Memory memory;
  core::Layout layout;
};

struct Ranks {
  shm::Node& sender = *shm::Node::join("protocols-" + std::to_string(getpid()), 0);
  shm::Node& receiver = *sender.add_member(1);
  pipeline::Engine engine;
  Outbox outbox{sender, engine};
  Inbox inbox{receiver};
};

class Protocols : public testing::Test {
 protected:
  /// Like a process's own, they are never destroyed.
  static Ranks& ranks() {
    static auto& both = *new Ranks;
    return both;
  }

  Outbox::Transfer announce(const Payload& payload, bool is_blocking = true) {
    return outbox.start({ranks().receiver.self(), to_receiver, 0}, payload.region(), is_blocking).value();
  }
  Outbox::Transfer send(const Payload& payload, bool is_blocking = true) {
    const Outbox::Transfer transfer = announce(payload, is_blocking);
    outbox.hand_over(transfer);
    return transfer;
  }
  void wait_for_release(Outbox::Transfer transfer) {
    while (!outbox.is_released(transfer)) {
      outbox.revoke_if_late(transfer);
      std::this_thread::yield();
    }
  }
  /// False if the delivery has failed.
  bool receive(const Payload& payload) {
    const auto task = std::make_shared<Delivery>(ranks().receiver, ranks().engine, inbox.take(0, from_sender).value(),
                                                 payload.region(), nullptr);
    for (progress.add(task); !task->is_done(); std::this_thread::yield()) progress.advance();
    return !task->failure();
  }
  const shm::Descriptor& next() { return *inbox.peek(from_sender).value().descriptor; }

  Outbox& outbox = ranks().outbox;
  Inbox& inbox = ranks().inbox;
  core::Progress progress;
};

TEST_F(Protocols, AnEagerSendCompletesAlone) {
  const Payload out(eager_size, 1);
  const Payload in(eager_size, 0);
  wait_for_release(send(out));
  out.fill(2);
  EXPECT_EQ(next().state, State::in_eager_pool);
  EXPECT_TRUE(receive(in) && in.counts_from(1));
}

TEST_F(Protocols, GpuMemoryIsReadInPlaceOrFromABounceBuffer) {
  for (const Kind kind : {Kind::plain, Kind::pooled, Kind::mapped, Kind::managed}) {
    const Payload out(large_size, 1, kind);
    const Payload in(large_size, 0);
    const auto transfer = send(out);
    EXPECT_EQ(next().state, State::on_gpu);
    EXPECT_EQ(next().exported.address == out.region().base, kind == Kind::plain);
    EXPECT_FALSE(outbox.is_released(transfer));
    EXPECT_TRUE(receive(in) && in.counts_from(1));
    EXPECT_TRUE(outbox.is_released(transfer));
  }
}

TEST_F(Protocols, ALateReceiverFindsThePayloadInHostMemory) {
  const Payload out(large_size, 1);
  const Payload in(large_size, 0);
  wait_for_release(send(out));
  out.fill(2);
  EXPECT_EQ(next().state, State::spilled);
  EXPECT_TRUE(receive(in) && in.counts_from(1));
}

TEST_F(Protocols, AWithdrawnSendShiftsNoLaterOne) {
  const Payload lost(large_size, 1);
  const Payload sent(large_size, 2);
  const Payload in(large_size, 0);
  for (int round = 0; round < 2 * shm::Node::descriptor_slots; ++round) {
    outbox.withdraw(announce(lost));
    ASSERT_FALSE(inbox.expects(from_sender));
  }
  const auto transfer = send(sent);
  EXPECT_TRUE(receive(in) && in.counts_from(2));
  EXPECT_TRUE(outbox.is_released(transfer));
}

TEST_F(Protocols, AFailedStartGivesBackWhatItTook) {
  for (const auto& [bytes, kind] : {std::pair(eager_size, Kind::plain), std::pair(large_size + 4, Kind::pooled)}) {
    const Payload out(bytes, 1, kind);
    const Payload in(bytes, 0);
    // Together they would fill either pool.
    for (int round = 0; round < 1000; ++round) {
      gpu::fail("cuMemcpyAsync");
      ASSERT_THROW(announce(out), device::DriverError);
    }
    const auto transfer = send(out);
    const bool is_eager = kind == Kind::plain;
    if (is_eager) wait_for_release(transfer);
    EXPECT_EQ(next().state, is_eager ? State::in_eager_pool : State::on_gpu);
    EXPECT_TRUE(receive(in) && in.counts_from(1));
    if (!is_eager) wait_for_release(transfer);
  }
}

TEST_F(Protocols, AFailedEagerCopyFailsOnBothSides) {
  const Payload out(eager_size, 1);
  const Payload in(eager_size, 0);
  const auto transfer = send(out);
  gpu::fail("cuEventQuery");
  EXPECT_THROW(wait_for_release(transfer), device::DriverError);
  EXPECT_FALSE(receive(in));
}

TEST_F(Protocols, AFailedSpillFailsOnBothSides) {
  const Payload out(large_size, 1);
  const Payload in(large_size, 0);
  const auto transfer = send(out);
  gpu::fail("cuMemcpyAsync");
  for (; next().state != State::failed; std::this_thread::yield()) outbox.revoke_if_late(transfer);
  EXPECT_FALSE(receive(in));
  EXPECT_THROW(outbox.is_released(transfer), std::runtime_error);
}

TEST_F(Protocols, AFailedDeliveryReleasesItsSender) {
  const Payload out(large_size + 4, 1);
  const Payload in(large_size + 4, 0);
  const auto transfer = send(out);
  gpu::fail("cuMemcpyAsync");
  EXPECT_FALSE(receive(in));
  EXPECT_TRUE(outbox.is_released(transfer));
}

TEST_F(Protocols, EmptyMessagesAreToldFromMatchMessages) {
  const Payload out(eager_size, 1);
  const Payload in(eager_size, 0);
  const auto send_empty = [&] {
    outbox.begin_empty();
    outbox.count_empty(to_receiver);
  };
  send_empty();
  wait_for_release(send(out));
  EXPECT_FALSE(inbox.expects_only_one(from_sender));
  EXPECT_FALSE(inbox.take(0, from_sender));
  EXPECT_TRUE(inbox.expects_only_one(from_sender));
  send_empty();
  EXPECT_FALSE(inbox.expects_only_one(from_sender));
  EXPECT_TRUE(receive(in) && in.counts_from(1));
  EXPECT_FALSE(inbox.take(0, from_sender));
}

TEST_F(Protocols, ABounceBufferIsFreeOnceItsSendHasEnded) {
  const Payload out(large_size, 1, Kind::pooled);
  const Payload in(large_size, 0);
  const auto transfer = send(out);
  EXPECT_TRUE(receive(in));
  wait_for_release(transfer);
  EXPECT_TRUE(device::DevicePool::take(device::options().device_pool, *out.region().context));
}

TEST_F(Protocols, MessagesThatWaitLeaveRoomForOneThatIsRead) {
  // Its first two pieces may go through host memory.
  const Payload out(3 << 20, 1, Kind::pooled);
  const Payload in(3 << 20, 0);
  const device::Context& context = *out.region().context;
  device::Kernels::in(context);
  const size_t quarter = device::options().device_pool / 4;
  const auto others = device::DevicePool::take(3 * quarter, context);
  const auto transfer = send(out);
  EXPECT_TRUE(others && next().is_pipelined && device::DevicePool::take(quarter, context));
  const size_t before = launches();
  const std::jthread sending([&] {
    while (!outbox.is_released(transfer)) std::this_thread::yield();
  });
  EXPECT_TRUE(receive(in) && in.counts_from(1));
  EXPECT_GT(launches(), before);
}

/// The parameter says whether they are strided.
class Bursts : public Protocols, public testing::WithParamInterface<bool> {
 protected:
  static constexpr int sends = 6;

  Bursts() {
    // With the usual one, a slow machine would never seem to end a burst promptly.
    outbox.set_burst_gap(std::chrono::milliseconds(500));
    gpu::select(0);
    device::Kernels::in(*in_.region().context);
    for (int at = 0; at < sends; ++at) out_.emplace_back(large_size, 0, Kind::pooled);
    if (!GetParam()) return;
    in_.turn_over();
    for (Payload& out : out_) out.turn_over();
  }

  void start_burst() {
    ++round_;
    for (int at = 0; const Payload& out : out_) out.fill(100 * round_ + at++);
    GPU_CALL(cuCtxSynchronize);
    for (const Payload& out : out_) transfers_.push_back(send(out, false));
  }
  /// How many have arrived whole.
  int receive_burst() {
    int whole = 0;
    for (int at = 0; at < sends; ++at) whole += static_cast<int>(receive(in_) && in_.counts_from(100 * round_ + at));
    return whole;
  }
  void release_burst() {
    for (const auto transfer : std::exchange(transfers_, {})) wait_for_release(transfer);
  }
  /// A burst is held once the one before it has ended promptly.
  void start_held_burst() {
    for (start_burst(); next().state != State::held; start_burst()) {
      outbox.end_burst();
      ASSERT_EQ(receive_burst(), sends);
      release_burst();
      ASSERT_LT(round_, 200);
    }
  }
  void TearDown() override {
    // Other tests expect none to be held.
    outbox.set_burst_gap(HeldCopies::usual_gap);
    const auto transfer = send(out_.front(), false);
    std::this_thread::sleep_for(2 * HeldCopies::usual_gap);
    outbox.end_burst();
    receive(in_);
    wait_for_release(transfer);
  }

  std::list<Payload> out_;
  Payload in_{large_size, 0};
  std::vector<Outbox::Transfer> transfers_;
  int round_ = 0;
};

INSTANTIATE_TEST_SUITE_P(Layouts, Bursts, testing::Bool());

TEST_P(Bursts, OneKernelFillsAllBounceBuffers) {
  start_held_burst();
  const size_t before = launches();
  outbox.end_burst();
  EXPECT_EQ(launches() - before, 1);
  EXPECT_EQ(receive_burst(), sends);
  release_burst();
}

TEST_P(Bursts, TheyArriveWhileTheirSenderIsAway) {
  start_held_burst();
  EXPECT_EQ(receive_burst(), sends);
  release_burst();
}

TEST_P(Bursts, AFailedKernelFailsAllOnBothSides) {
  start_held_burst();
  gpu::fail("cuLaunchKernel");
  outbox.end_burst();
  EXPECT_EQ(receive_burst(), 0);
  for (const auto transfer : transfers_) EXPECT_THROW(outbox.is_released(transfer), std::runtime_error);
}

// The receiver comes at about the time at which the sender loses patience.
TEST_F(Protocols, ReadingAndRevokingRace) {
  constexpr int rounds = 300;
  const auto size_in = [](int round) { return round % 3 == 0 ? eager_size : large_size; };
  std::atomic<int> matched = 0;
  const std::jthread sending([&] {
    std::mt19937 random(1);
    for (int round = 0; round < rounds; ++round) {
      const Payload out(size_in(round), round, random() % 2 == 0 ? Kind::plain : Kind::pooled);
      const auto transfer = send(out, random() % 2 == 0);
      ++matched;
      wait_for_release(transfer);
      out.fill(-1);
      while (matched != 0) std::this_thread::yield();
    }
  });
  std::mt19937 random(2);
  for (int round = 0; round < rounds; ++round, --matched) {
    const Payload in(size_in(round), -2);
    while (matched == 0) std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 2000));
    EXPECT_TRUE(receive(in) && in.counts_from(round)) << round;
  }
}

}  // namespace
}  // namespace gpurun::p2p
