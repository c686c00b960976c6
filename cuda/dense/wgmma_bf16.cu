#include "dense/wgmma.hpp"

namespace bitmill::detail::cu::dense {

template Status launch_wgmma<gpu::Element::bf16>(const Product&, const Operand&, const Operand&,
                                                 const Destination<float>&);
template void load_wgmma<gpu::Element::bf16>(KernelLoader&);

}  // namespace bitmill::detail::cu::dense
