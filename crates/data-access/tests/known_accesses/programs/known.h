/* Tells the emulator which objects are where. A marker's own type names theirs. */
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
void declare(const void *start, size_t count, const void *marker);
/* Ends the life of an object on the stack. The heap is never used twice. */
void forget(const void *start);
void *take(size_t bytes);
/* Returns its argument, which the compiler cannot know. */
long opaque(long value);
#ifdef __cplusplus
}
#endif

#define KNOWN(start, count) do { \
	static __typeof__(&*(start)) marker __attribute__((used)); \
	declare(start, count, &marker); \
} while (0)
#define APART __attribute__((noinline))
