#include "bitmill/cpu/kernels/catalog.hpp"

namespace BITMILL_DETAIL {

template const TritKernel* find_trit_kernel<TernaryKernel::automatic>(TernaryKernel, Isa,
                                                                      Activations);

}  // namespace BITMILL_DETAIL
