/* The widest vectors of the instruction set being built; unaligned, and free to alias their scalars. */
#ifdef __AVX2__
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
typedef float float_vector __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));
typedef double double_vector __attribute__((vector_size(VECTOR_BYTES), aligned(8), may_alias));
typedef __UINT32_TYPE__ float_vector_bits __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef __UINT64_TYPE__ double_vector_bits __attribute__((vector_size(VECTOR_BYTES), may_alias));
