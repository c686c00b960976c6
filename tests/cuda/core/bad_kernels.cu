// One of each fault that tools/check_sass.py looks for. They are compiled, and never run.

__global__ void local_memory_kernel(int* values) {
  int table[64];
  for (int i = 0; i < 64; ++i) table[values[i] % 64] = i;
  values[0] = table[values[64]];
}

__global__ void byte_load_kernel(int* values) {
  extern __shared__ unsigned char bytes[];
  values[0] = bytes[values[1]];
}

__global__ void emulated_mma_kernel(int* c, unsigned bits) {
  asm volatile(
      "mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc"
      " {%0, %1, %2, %3}, {%4, %4, %4, %4}, {%4, %4}, {%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(bits));
}
