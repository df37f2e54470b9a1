/* All that the programs need of a C library. It has no debug information, and is not judged. */
#include "known.h"

static char heap[1 << 20] __attribute__((aligned(64)));
static size_t used;

void declare(const void *start, size_t count, const void *marker) {}
void forget(const void *start) {}
long opaque(long value) { return value; }

void *take(size_t bytes)
{
	void *start = heap + used;
	used += (bytes + 127) & ~(size_t)63;
	return start;
}

void *memmove(void *to, const void *from, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		size_t at = to < from ? i : count - 1 - i;
		((char *)to)[at] = ((const char *)from)[at];
	}
	return to;
}

void *memcpy(void *to, const void *from, size_t count) { return memmove(to, from, count); }

void *memset(void *to, int value, size_t count)
{
	while (count--)
		((char *)to)[count] = value;
	return to;
}

#ifdef __arm__
#define FOR_EACH_ALIGNMENT(DEFINE) DEFINE() DEFINE(4) DEFINE(8)
#define ARM_NAMES(n) \
	void __aeabi_memcpy##n(void *to, void *from, size_t count) { memmove(to, from, count); } \
	void __aeabi_memmove##n(void *to, void *from, size_t count) { memmove(to, from, count); } \
	void __aeabi_memclr##n(void *to, size_t count) { memset(to, 0, count); } \
	void __aeabi_memset##n(void *to, size_t count, int value) { memset(to, value, count); }
FOR_EACH_ALIGNMENT(ARM_NAMES)
#endif

/* What only a failure would call. */
#define NEVER(name) void name(void) { __builtin_trap(); }
NEVER(raise) NEVER(abort) NEVER(rust_eh_personality) NEVER(_Unwind_Resume) NEVER(__cxa_pure_virtual)
NEVER(__aeabi_unwind_cpp_pr0) NEVER(__aeabi_unwind_cpp_pr1) NEVER(__gxx_personality_v0)
NEVER(_ZSt20__throw_length_errorPKc) NEVER(_ZSt17__throw_bad_allocv)
unsigned long __getauxval(unsigned long type) { return 0; }
unsigned long getauxval(unsigned long type) { return 0; }
