"""What this CPU can run."""

cdef extern from *:
    """
    #ifdef __x86_64__
    /* Not __builtin_cpu_supports, which is always false in a DLL that Zig links. */
    #include <cpuid.h>
    static int runs_avx2(void)
    {
        const unsigned needed = bit_OSXSAVE | bit_AVX | bit_FMA;
        unsigned a, b, c, d;
        if (!__get_cpuid(1, &a, &b, &c, &d) || (c & needed) != needed)
            return 0;
        __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
        int saves_registers = (a & 6) == 6; /* the system keeps XMM and YMM across a switch of threads */
        return saves_registers && __get_cpuid_count(7, 0, &a, &b, &c, &d) && b & bit_AVX2;
    }
    #define HAS_AVX2 runs_avx2()
    #else
    #define HAS_AVX2 0
    #endif
    """
    bint HAS_AVX2


def has_avx2():
    return HAS_AVX2
