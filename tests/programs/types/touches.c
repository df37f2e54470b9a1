/* Touches known members a known number of times, each on a fresh page or at a fixed address. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 4096
#define SEPARATE __attribute__((noipa))

struct record {
	char first[PAGE];
	int hot;
	char second[PAGE - sizeof(int)];
	int cold;
	char third[PAGE - sizeof(int)];
};

struct gauge {
	int level;
	int peak;
};

struct __attribute__((aligned(PAGE))) archive {
	char untouched[PAGE];
	char by_libc[5 * PAGE];
	char by_kernel[3 * PAGE];
} archive;

SEPARATE void warm(struct record *records, int count)
{
	for (int i = 0; i < count; i++)
		records[i].hot = i;
}

SEPARATE void cool(struct record *record) { record->cold = 1; }

/* The store to `level` is the instruction at which x86 reports the store to `peak`. */
SEPARATE void raise_peak(volatile struct gauge *gauge, int value)
{
	gauge->peak = value;
	gauge->level = value;
}

SEPARATE void clear(void *start, size_t size) { memset(start, 0, size); }

int main(void)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS, access = PROT_READ | PROT_WRITE;
	struct record *records = mmap(NULL, 30 * sizeof(*records), access, flags, -1, 0);
	struct gauge *gauge = mmap((void *)0x20000000, PAGE, access, flags | MAP_FIXED | MAP_POPULATE, -1, 0);

	warm(records, 30);
	for (int i = 0; i < 10; i++)
		cool(&records[i]);
	for (int i = 0; i < 7; i++)
		raise_peak(gauge, i);
	for (int i = 0; i < 5; i++)
		clear(&archive.by_libc[i * PAGE + 256], 64);
	int zeros = open("/dev/zero", O_RDONLY);
	for (int i = 0; i < 3; i++)
		if (read(zeros, &archive.by_kernel[i * PAGE + 256], 64) != 64)
			return 1;
	return 0;
}
