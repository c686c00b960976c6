// A gated MLP whose hidden units are shared out among MPI ranks.
//
//     mpiexec -n 2 bitmill_tensor_parallel
//
// A rank takes some rows of gate and up, and the same columns of down. It then needs nothing from
// the others until one sum at the end.

#include <mpi.h>

#include <cstdio>

#include "common.hpp"

using namespace bitmill;
using namespace example;

namespace {

/// Slices borrow the weights. Of a mapped file, a rank would read or pack only its own.
Mlp share_of(const Mlp& whole, std::size_t rank, std::size_t ranks) {
  const std::size_t block = format_info(whole.down.format())->block_weights;
  const std::size_t blocks = whole.down.cols() / block;
  const std::size_t first = blocks * rank / ranks * block;
  const std::size_t count = blocks * (rank + 1) / ranks * block - first;
  return {slice_rows(whole.gate, first, count).value(), slice_rows(whole.up, first, count).value(),
          slice_cols(whole.down, first, count).value()};
}

}  // namespace

int main(int argc, char** argv) {
  int rank = 0, ranks = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  constexpr std::size_t tokens = 7, width = 512, hidden_width = 1280;
  const Mlp whole = Mlp::random(width, hidden_width);
  const Matrix x = random_matrix(tokens, width, 1);
  Context context = Context::create().value();

  const Mlp share =
      share_of(whole, static_cast<std::size_t>(rank), static_cast<std::size_t>(ranks));
  Matrix y = share(context, x);
  MPI_Allreduce(MPI_IN_PLACE, y.values.data(), tokens * width, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);

  // Whole blocks are rounded as they are in one process. Only the order of the last sums differs.
  const double error = relative_error(y, whole(context, x));
  int agrees = error < 1e-6;
  MPI_Allreduce(MPI_IN_PLACE, &agrees, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
  if (rank == 0) {
    std::printf("%d ranks %s with one process; the relative error is %.1e\n", ranks,
                agrees ? "agree" : "DISAGREE", error);
  }
  MPI_Finalize();
  return agrees ? 0 : 1;
}
