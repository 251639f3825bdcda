// Random datatypes with a given number of basic elements, none of which overlap.
#include <algorithm>
#include <array>

#include "programs/buffers/differential/pass.hpp"

namespace {

MPI_Aint extent_of(MPI_Datatype type) {
  MPI_Aint lower_bound = 0;
  MPI_Aint extent = 0;
  MPI_Type_get_extent(type, &lower_bound, &extent);
  return extent;
}

MPI_Datatype strided(Draw& draw, int copies, MPI_Datatype part) {
  MPI_Datatype made{};
  const int length = draw.divisor_of(copies);
  // Open MPI takes a stride of -1 byte to mean "contiguous".
  const int stride = draw.one_in(4) ? -length - 1 - draw.below(3) : length + draw.below(3);
  const int kind = draw.below(3);
#if MPI_VERSION >= 4
  if (kind == 0) MPI_Type_vector_c(copies / length, length, stride, part, &made);
  if (kind == 0) return made;
#endif
  if (kind == 1) MPI_Type_create_hvector(copies / length, length, stride * extent_of(part), part, &made);
  if (kind != 1) MPI_Type_vector(copies / length, length, stride, part, &made);
  return made;
}

MPI_Datatype scattered(Draw& draw, int copies, MPI_Datatype part) {
  const int kind = draw.below(4);
  const int one_length = draw.divisor_of(copies);
  std::vector<std::pair<int, int>> blocks;
  for (int left = copies, offset = -draw.below(3); left > 0; left -= blocks.back().first) {
    blocks.emplace_back(kind >= 2 ? one_length : std::min(left, draw.below(2 + copies / 20)), offset);
    offset += blocks.back().first + draw.below(3);
  }
  if (draw.one_in(2)) std::ranges::shuffle(blocks, std::mt19937(draw.below(100)));
  std::vector<int> lengths;
  std::vector<int> offsets;
  std::vector<MPI_Aint> bytes;
  for (const auto& [length, offset] : blocks) {
    lengths.push_back(length);
    offsets.push_back(offset);
    bytes.push_back(offset * extent_of(part));
  }
  MPI_Datatype made{};
  const int count = static_cast<int>(blocks.size());
  if (kind == 0) MPI_Type_indexed(count, lengths.data(), offsets.data(), part, &made);
  if (kind == 1) MPI_Type_create_hindexed(count, lengths.data(), bytes.data(), part, &made);
  if (kind == 2) MPI_Type_create_indexed_block(count, one_length, offsets.data(), part, &made);
  if (kind == 3) MPI_Type_create_hindexed_block(count, one_length, bytes.data(), part, &made);
  return made;
}

MPI_Datatype subarray(Draw& draw, int copies, MPI_Datatype part) {
  std::array<int, 3> counts{};
  std::array<int, 3> starts{};
  std::array<int, 3> sizes{};
  for (int dimension = 0; dimension < 3; copies /= counts[dimension++]) {
    counts[dimension] = dimension < 2 ? draw.divisor_of(copies) : copies;
    starts[dimension] = draw.below(2);
    sizes[dimension] = counts[dimension] + std::max(starts[dimension], draw.below(2));
  }
  MPI_Datatype made{};
  const int order = draw.one_in(2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
#if MPI_VERSION >= 4
  const auto wide = [](const auto& values) { return std::vector<MPI_Count>(values.begin(), values.end()); };
  if (draw.one_in(2)) {
    MPI_Type_create_subarray_c(3, wide(sizes).data(), wide(counts).data(), wide(starts).data(), order, part, &made);
    return made;
  }
#endif
  MPI_Type_create_subarray(3, sizes.data(), counts.data(), starts.data(), order, part, &made);
  return made;
}

MPI_Datatype distributed(Draw& draw, int copies, MPI_Datatype part) {
  const int rows = draw.divisor_of(copies);
  const int block = draw.divisor_of(copies / rows);
  const std::array sizes{rows * 2, copies / rows * 2};
  const std::array<int, 2> ways{MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
  const std::array<int, 2> blocks{MPI_DISTRIBUTE_DFLT_DARG, block == 1 ? MPI_DISTRIBUTE_DFLT_DARG : block};
  const std::array grid{2, 2};
  MPI_Datatype made{};
  const int rank = draw.below(4);
  const int order = draw.one_in(2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
  MPI_Type_create_darray(4, rank, 2, sizes.data(), ways.data(), blocks.data(), grid.data(), order, part, &made);
  return made;
}

/// The second part lies below the first.
MPI_Datatype joined(std::array<MPI_Datatype, 2> parts) {
  std::array<MPI_Aint, 2> offsets{};
  for (int index = 0; index < 2; ++index) {
    MPI_Aint extent = 0;
    MPI_Type_get_extent(parts[index], &offsets[index], &extent);
    offsets[index] = -offsets[index] - index * (extent + 15) / 16 * 16;
  }
  const std::array lengths{1, 1};
  MPI_Datatype made{};
  MPI_Type_create_struct(2, lengths.data(), offsets.data(), parts.data(), &made);
  return made;
}

}  // namespace

MPI_Datatype Pass::construct(Draw& draw, int elements, int depth) {
  if (elements == 1 && (depth == 0 || draw.one_in(2))) return basic;
  MPI_Datatype made{};
  const int kind = depth == 0 ? 0 : draw.below(9);
  if (kind == 8 && elements > 1) {
    const int first = 1 + draw.below(elements - 1);
    MPI_Datatype part = construct(draw, first, depth - 1);
    made = joined({part, construct(draw, elements - first, depth - 1)});
  } else {
    const int copies = depth <= 1 ? elements : draw.divisor_of(elements);
    MPI_Datatype part = construct(draw, elements / copies, std::max(depth - 1, 0));
    if (kind == 0 || kind == 8) MPI_Type_contiguous(copies, part, &made);
    if (kind >= 1 && kind <= 3) made = strided(draw, copies, part);
    if (kind == 4 || kind == 5) made = scattered(draw, copies, part);
    if (kind == 6) made = subarray(draw, copies, part);
    if (kind == 7) made = distributed(draw, copies, part);
  }
  types_.push_back(made);
  if (draw.one_in(8)) {
    MPI_Type_dup(made, &made);
    types_.push_back(made);
  }
  // Bounds that enclose all its bytes keep neighbouring elements apart.
  MPI_Aint low = 0;
  MPI_Aint span = 0;
  MPI_Aint lower_bound = 0;
  MPI_Aint extent = 0;
  MPI_Type_get_true_extent(made, &low, &span);
  MPI_Type_get_extent(made, &lower_bound, &extent);
  const MPI_Aint step = extent_of(basic);
  if (lower_bound <= low && lower_bound + extent >= low + span && extent % step == 0 && !draw.one_in(4)) return made;
  MPI_Type_create_resized(made, low - step * draw.below(2), (span + step - 1) / step * step + step, &made);
  return types_.emplace_back(made);
}

MPI_Datatype Pass::draw_type(Draw& draw, int elements) {
  MPI_Datatype type = construct(draw, elements, draw.below(elements > 5000 ? 3 : 4));
  if (type != basic) MPI_Type_commit(&type);
  return type;
}
