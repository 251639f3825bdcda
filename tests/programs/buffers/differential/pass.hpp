#pragma once

#include <mpi.h>

#include <functional>
#include <list>
#include <random>
#include <string>

#include "programs/buffers/gpu.hpp"

class Draw {
 public:
  explicit Draw(uint64_t seed) : engine_(seed) {}

  uint64_t bits() { return engine_(); }
  int below(int limit) { return static_cast<int>(engine_() % limit); }
  bool one_in(int chances) { return below(chances) == 0; }
  template <class Value>
  Value pick(std::initializer_list<Value> values) {
    return values.begin()[below(static_cast<int>(values.size()))];
  }
  int divisor_of(int number);

 private:
  std::mt19937_64 engine_;
};

/// A buffer argument.
struct Data {
  void* buffer;
  int count;
  MPI_Datatype type;
};

/// Arguments that are wider in the large-count calls.
struct Count {
  int value;
};
struct Counts {
  std::vector<int> narrow;
  std::vector<MPI_Count> wide;

  void push_back(int value) {
    narrow.push_back(value);
    wide.push_back(value);
  }
};

/// One run of a random program: on host memory, or on memory of any kind. Both runs draw the same calls.
class Pass {
 public:
  Pass(uint64_t seed, bool on_gpu, int most_elements);
  ~Pass();
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;

  /// Draws that all ranks make alike, and this rank's own.
  Draw shared;
  Draw own;
  MPI_Comm comm = MPI_COMM_WORLD;
  int rank = 0;
  int size = 0;
  /// The type that all data of this program is made of.
  MPI_Datatype basic;
  /// Keeps to contiguous memory from cudaMalloc, which the quick paths need.
  bool plain;
  static inline bool always_plain = false;
  static inline bool has_dynamic_windows = true;
  static inline bool has_any_source = true;

  void use(MPI_Comm made);
  int draw_elements();
  /// How many elements to divide that many basic ones into.
  int draw_count(int elements);
  /// Open MPI's collectives choose their way by the size of the datatype, which must then be equal on all ranks.
  bool equal_sizes = false;
  MPI_Datatype draw_type(Draw& draw, int elements);
  /// Memory for `count` of `type`, with margins, whose bytes are compared at the end.
  void* allocate(MPI_Datatype type, int count, bool compared = true);
  /// `blocks` times `elements` of the basic type, in a layout of this rank's own choice.
  Data data(int elements, int blocks = 1, bool compared = true);
  /// Commits the type, and frees it at the end.
  MPI_Datatype keep(MPI_Datatype type);
  /// Gives all buffers new contents.
  void refill();

  void note(const std::string& what, long long value);
  void note_status(const MPI_Status& status);
  void note_buffers();
  std::vector<std::string> trace;

  /// Calls MPI_`name`, or its large-count twin, and notes the class of its error.
  template <class... Arguments>
  int call(const std::string& name, const Arguments&... arguments) {
    if (std::getenv("SHOW_TRACE") != nullptr) std::fprintf(stderr, "calling MPI_%s\n", name.c_str());
    const bool large = (has_count<Arguments> || ...) && MPI_VERSION >= 4 && own.one_in(3);
    int error_class = 0;
    const int code = large ? invoke<true>(name + "_c", arguments...) : invoke<false>(name, arguments...);
    MPI_Error_class(code, &error_class);
    note(name, error_class);
    // Two passes that fail alike prove nothing, so only the truncations that were asked for may fail.
    if (error_class != MPI_SUCCESS && (name != "Recv" || error_class != MPI_ERR_TRUNCATE)) give_up();
    return error_class;
  }

  /// Calls a collective in its blocking, nonblocking or persistent form.
  template <class... Arguments>
  void collective(const std::string& name, const Arguments&... arguments) {
    MPI_Request request = MPI_REQUEST_NULL;
    const int form = shared.below(plain ? 8 : 4);
    if (form == 1) {
      call("I" + std::string(1, static_cast<char>(std::tolower(name[0]))) + name.substr(1), arguments..., &request);
      call("Wait", &request, MPI_STATUS_IGNORE);
      return;
    }
    if (form == 0) call(name + "_init", arguments..., MPI_INFO_NULL, &request);
    // MPICH 4.0 loses blocks when some persistent collectives start for a second time.
    const bool once = form == 0 && MPI_VERSION >= 4;
    for (int round = once ? 1 : 1 + shared.below(3); round > 0; --round) {
      form == 0 ? call("Start", &request) + call("Wait", &request, MPI_STATUS_IGNORE) : call(name, arguments...);
      note_buffers();
      refill();
    }
    if (form == 0) call("Request_free", &request);
  }

  static bool has_mpi4();

 private:
  struct Buffer {
    gpu::Memory memory;
    bool compared;
    Buffer(gpu::Kind kind, size_t bytes, int ordinal, bool is_compared)
        : memory(kind, bytes, ordinal), compared(is_compared) {}
  };

  template <class Argument>
  static constexpr bool has_count = std::is_same_v<Argument, Count> || std::is_same_v<Argument, Counts>;

  template <bool Large, class Argument>
  static auto lower(const Argument& argument) {
    if constexpr (std::is_same_v<Argument, Count>) {
      return static_cast<std::conditional_t<Large, MPI_Count, int>>(argument.value);
    } else if constexpr (std::is_same_v<Argument, Counts>) {
      return Large ? static_cast<const void*>(argument.wide.data()) : argument.narrow.data();
    } else {
      return argument;
    }
  }

  template <bool Large, class... Arguments>
  static int invoke(const std::string& name, const Arguments&... arguments) {
    return reinterpret_cast<int (*)(decltype(lower<Large>(arguments))...)>(find(name))(lower<Large>(arguments)...);
  }

  void give_up() const;
  static void* find(const std::string& name);
  MPI_Datatype construct(Draw& draw, int elements, int depth);
  void fill(const gpu::Memory& memory);

  bool on_gpu_;
  int most_elements_;
  Draw memory_;
  std::list<Buffer> buffers_;
  std::vector<MPI_Datatype> types_;
  std::vector<MPI_Comm> comms_;
};

void point_to_point(Pass& pass);
void exchange(Pass& pass);
void moving_collective(Pass& pass);
void reducing_collective(Pass& pass);
void neighbour_collective(Pass& pass);
void packing(Pass& pass);
void file_io(Pass& pass);
void one_sided(Pass& pass);
void device_window(Pass& pass);
void partitioned(Pass& pass);
