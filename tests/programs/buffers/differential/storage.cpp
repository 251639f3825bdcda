// Programs that pack data, write it to files, or put it in windows.
#include <unistd.h>

#include <utility>

#include "programs/buffers/differential/pass.hpp"

namespace {

int size_of(MPI_Datatype type) {
  int bytes = 0;
  MPI_Type_size(type, &bytes);
  return bytes;
}

void avoid_pairs(Pass& pass) {
  if (pass.basic == MPI_SHORT_INT || pass.basic == MPI_DOUBLE_INT) pass.basic = MPI_INT;
}

/// Reads or writes in one of the ways that MPI-IO has. Each rank has a stretch of the file to itself.
void transfer(Pass& pass, MPI_File file, const std::string& verb, MPI_Offset offset, const Data& data) {
  const std::string place = pass.shared.pick<const char*>({"", "_all", "_at", "_at_all"});
  const int form = pass.shared.below(place.ends_with("_all") ? 3 : 2);
  const std::string name = (form == 1 ? "File_i" : "File_") + verb + place;
  const auto call = [&](const std::string& called, auto... last) {
    place.starts_with("_at") ? pass.call(called, file, offset, data.buffer, Count{data.count}, data.type, last...)
                             : pass.call(called, file, data.buffer, Count{data.count}, data.type, last...);
  };
  MPI_Request request{};
  MPI_File_seek(file, offset, MPI_SEEK_SET);
  if (form == 0) call(name, MPI_STATUS_IGNORE);
  if (form == 1) call(name, &request);
  if (form == 1) pass.call("Wait", &request, MPI_STATUS_IGNORE);
  if (form == 2) call(name + "_begin");
  if (form == 2) pass.call(name + "_end", file, data.buffer, MPI_STATUS_IGNORE);
}

}  // namespace

void packing(Pass& pass) {
  const bool external = pass.shared.one_in(3);
  if (external) avoid_pairs(pass);
  const int elements = 1 + pass.draw_elements();
  const int start = 8 * pass.own.below(3);
  const int bytes = start + elements * size_of(pass.basic) + pass.own.below(9);
  void* packed = pass.allocate(MPI_BYTE, bytes);
  // Room for two keeps them off MPI_BOTTOM, which MPICH 4.0 does not pack.
  const Data out = pass.data(elements, 2);
  const Data in = pass.data(elements, 2);
  if (external) {
    MPI_Aint position = start;
    pass.note("Pack_external",
              MPI_Pack_external("external32", out.buffer, out.count, out.type, packed, bytes, &position));
    pass.note("position", std::exchange(position, start));
    pass.note("Unpack_external",
              MPI_Unpack_external("external32", packed, bytes, &position, in.buffer, in.count, in.type));
    return pass.note("position", position);
  }
  // Wide enough for either form of the call.
  union {
    MPI_Count wide;
    int narrow;
  } position{start};
  pass.call("Pack", out.buffer, Count{out.count}, out.type, packed, Count{bytes}, &position, pass.comm);
  pass.note("position", std::exchange(position.wide, start));
  pass.call("Unpack", packed, Count{bytes}, &position, in.buffer, Count{in.count}, in.type, pass.comm);
  pass.note("position", position.wide);
}

void file_io(Pass& pass) {
  avoid_pairs(pass);
  int owner = getpid();
  MPI_Bcast(&owner, 1, MPI_INT, 0, pass.comm);
  const std::string path = std::string(std::getenv("TMPDIR") != nullptr ? std::getenv("TMPDIR") : "/tmp") +
                           "/differential-" + std::to_string(owner);
  MPI_File file{};
  MPI_File_open(pass.comm, path.c_str(), MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                &file);
  // ROMIO reads and writes the wrong bytes for types whose blocks descend, so each type here is a plain vector.
  const int rows = 1 + pass.draw_elements() / 30;
  const auto column = [&] {
    MPI_Datatype type{};
    MPI_Type_vector(rows, 3, 3 + pass.own.below(3), pass.basic, &type);
    return Data{pass.allocate(pass.keep(type), 1), 1, type};
  };
  const MPI_Offset stretch = 3 * rows * size_of(pass.basic);
  const bool in_order = pass.shared.one_in(4);
  const Data out = column();
  in_order ? static_cast<void>(pass.call("File_write_ordered", file, out.buffer, Count{1}, out.type, MPI_STATUS_IGNORE))
           : transfer(pass, file, "write", pass.rank * stretch, out);
  MPI_File_sync(file);
  MPI_Barrier(pass.comm);
  MPI_File_sync(file);
  transfer(pass, file, "read", (pass.rank + 1) % pass.size * stretch, column());
  void* past_the_end = pass.allocate(pass.basic, 6);
  pass.call("File_read_at", file, pass.size * stretch - size_of(pass.basic), past_the_end, Count{6}, pass.basic,
            MPI_STATUS_IGNORE);
  MPI_File_close(&file);
}

void one_sided(Pass& pass) {
  pass.use(MPI_COMM_WORLD);
  pass.basic = pass.shared.pick<MPI_Datatype>({MPI_INT, MPI_INT64_T});
  const int elements = 1 + pass.draw_elements() / 8;
  const int unit = size_of(pass.basic);
  char* exposed = nullptr;
  MPI_Win win{};
  // MPICH 4.0 lets windows overlap unless they are whole pages.
  MPI_Win_allocate((static_cast<MPI_Aint>(elements) * unit + 4095) / 4096 * 4096, unit, MPI_INFO_NULL, pass.comm,
                   static_cast<void*>(&exposed), &win);
  for (int index = 0; index < elements * unit; ++index)
    exposed[index] = static_cast<char>(index % 4 == 0 ? index + pass.rank : 0);
  const int target = (pass.rank + 1) % pass.size;
  for (int left = 3; left > 0; --left) {
    const bool passive = pass.shared.one_in(2);
    const int kind = pass.shared.below(6);
    const bool with_request = passive && kind < 4 && pass.own.one_in(2);
    const Data origin = kind < 4 ? pass.data(elements, 2) : Data{pass.allocate(pass.basic, 1)};
    const Data result = kind < 4 ? pass.data(elements, 2) : Data{pass.allocate(pass.basic, 1)};
    MPI_Request request = MPI_REQUEST_NULL;
    const auto call = [&](std::string name, auto... arguments) {
      if (!with_request) return pass.call(name, arguments..., win);
      name[0] = static_cast<char>(std::tolower(name[0]));
      return pass.call("R" + name, arguments..., win, &request);
    };
    const MPI_Aint start = 0;
    MPI_Barrier(pass.comm);
    passive ? MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win) : MPI_Win_fence(0, win);
    if (kind <= 1)
      call(kind == 0 ? "Put" : "Get", origin.buffer, Count{origin.count}, origin.type, target, start, Count{elements},
           pass.basic);
    if (kind == 2)
      call("Accumulate", origin.buffer, Count{origin.count}, origin.type, target, start, Count{elements}, pass.basic,
           MPI_BXOR);
    if (kind == 3) {
      call("Get_accumulate", origin.buffer, Count{origin.count}, origin.type, result.buffer, Count{result.count},
           result.type, target, start, Count{elements}, pass.basic, pass.own.pick<MPI_Op>({MPI_BXOR, MPI_NO_OP}));
    }
    if (kind == 4) call("Fetch_and_op", origin.buffer, result.buffer, pass.basic, target, start, MPI_BXOR);
    if (kind == 5)
      call("Compare_and_swap", origin.buffer, pass.allocate(pass.basic, 1), result.buffer, pass.basic, target, start);
    // The result is there as soon as either the request or the window says so.
    // MPICH 4.0 completes the request of a derived type too early.
    const bool by_request = with_request && pass.own.one_in(2) && (MPI_VERSION < 4 || pass.plain);
    if (passive) by_request ? MPI_Wait(&request, MPI_STATUS_IGNORE) : MPI_Win_flush(target, win);
    if (passive) pass.note_buffers();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    passive ? MPI_Win_unlock(target, win) : MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    pass.note_buffers();
  }
  MPI_Barrier(pass.comm);
  pass.note("window", static_cast<long long>(
                          std::hash<std::string>{}(std::string(exposed, static_cast<size_t>(elements) * unit))));
  MPI_Win_free(&win);
}
