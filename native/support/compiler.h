/* Short names for the compiler features that the hot paths rely on. */
#ifndef PZ_COMPILER_H
#define PZ_COMPILER_H

#define PZ_EXPORT __attribute__((visibility("default")))
#define PZ_HIDDEN __attribute__((visibility("hidden")))
#define PZ_INLINE static inline __attribute__((always_inline))
#define PZ_NOINLINE __attribute__((noinline))
#define PZ_PRINTF(format_at) __attribute__((format(printf, format_at, format_at + 1)))

#define pz_likely(condition) __builtin_expect(!!(condition), 1)
#define pz_unlikely(condition) __builtin_expect(!!(condition), 0)

/* These use builtins, not _Atomic, as most of these objects are in a mapped file or kernel page. */
#define pz_load(pointer) __atomic_load_n(pointer, __ATOMIC_RELAXED)
#define pz_acquire(pointer) __atomic_load_n(pointer, __ATOMIC_ACQUIRE)
#define pz_store(pointer, value) __atomic_store_n(pointer, value, __ATOMIC_RELAXED)
#define pz_release(pointer, value) __atomic_store_n(pointer, value, __ATOMIC_RELEASE)
#define pz_compiler_barrier() __asm__ volatile("" ::: "memory")

#define pz_min(a, b) ((a) < (b) ? (a) : (b))
#define pz_max(a, b) ((a) > (b) ? (a) : (b))
/* The result that qsort() wants for ascending order: -1, 0 or 1. */
#define pz_compare_numbers(a, b) (((a) > (b)) - ((a) < (b)))
#define pz_length(array) (sizeof(array) / sizeof *(array))

#endif
