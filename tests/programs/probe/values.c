/*
 * Values for probes to record. Each `expect PLACE: VALUE = TEXT | ...` comment gives what a report
 * must show; `here` is the next line of code, and `then` separates hits. A value that starts with
 * `?` may be refused even without optimisation.
 */
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>

#define KEEP __attribute__((noinline))

enum gear { REVERSE = -1, NEUTRAL, FIRST, SECOND };

struct point {
	int x, y;
};

struct flags {
	unsigned mode : 3;
	int trim : 5;
	bool on : 1;
	uint64_t wide : 40;
};

struct shape {
	char name[8];
	struct point corners[3];
	struct shape *next;
	union {
		float scale;
		uint32_t scale_bits;
	};
	struct flags flags;
	short grid[2][3];
};

volatile long sink;
int counter = 1234;
static struct point origin = { -5, 6 };
const char *greeting = "hello";

KEEP void use(const void *pointer)
{
	__asm__ volatile("" : : "r"(pointer) : "memory");
}

// expect integers: tiny = -8 | byte = 0xc8 | half = -1600 | word = 0xdeadbeef | negative = -42
// expect integers: big = -5000000000 | seventh = 7 | eighth = -88 | negative:x32 = 0xffffffd6
KEEP void integers(int8_t tiny, uint8_t byte, short half, uint32_t word, int negative,
		   long long big, int seventh, int eighth)
{
	sink = tiny + byte + half + word + negative + big + seventh + eighth;
}

// expect kinds: ratio = 1.5 | precise = -2.25 | gear = REVERSE | ready = true | label = "idle"
KEEP void kinds(float ratio, double precise, enum gear gear, bool ready, const char *label)
{
	sink = (long)(ratio + precise) + gear + ready + label[0];
}

// expect members: shape->name = "square" | shape->corners[2].y = -60 | shape->next->name = "octagons"
// expect members: shape->scale = 0.75 | shape->grid[1][2] = -6 | *count = 9 | count[1] = 10
// expect members: shape->flags.mode = 5 | shape->flags.trim = -7 | shape->flags.on = true
// expect members: shape->flags.wide = 78187493530
// expect members: counter = 1234 | origin.x = -5 | greeting = "hello"
KEEP void members(struct shape *shape, int *count)
{
	use(shape);
	use(count);
	use(&origin);
}

// expect by_value: small.x = 3 | small.y = -4 | large.corners[1].x = 30
KEEP void by_value(struct point small, struct shape large)
{
	small.x += 100;
	use(&small);
	use(&large);
}

// expect changed_at_once: amount = 20
KEEP int changed_at_once(int amount)
{
	amount += 5;
	amount *= 3;
	return amount;
}

// expect starts_with_loop: rounds = 3
KEEP void starts_with_loop(int rounds)
{
	do
		use((void *)(intptr_t)rounds);
	while (--rounds);
}

// expect address_taken: escaping = 77
KEEP void address_taken(int escaping)
{
	char guarded[32];

	use(&escaping);
	use(guarded);
}

// expect variadic: fixed = 2
KEEP void variadic(int fixed, ...)
{
	va_list rest;

	va_start(rest, fixed);
	sink = fixed + va_arg(rest, int);
	va_end(rest);
}

// expect always_inlined: step = 11 then 22 then 33
static inline __attribute__((always_inline)) void always_inlined(int step)
{
	sink = step;
}

KEEP void first_caller(int given) { always_inlined(given); }
KEEP void second_caller(void) { always_inlined(22); }
KEEP void third_caller(const int *given) { always_inlined(*given); }

KEEP int locals(int seed)
{
	static int calls = 40;
	int table[4] = { seed, seed + 1, seed + 2, seed + 3 };
	int doubled = seed * 2;
	const int limit = -9;

	use(table);
	use(&calls);
	// expect here: doubled = 14 | table[2] = 9 | limit = -9 | calls = 40
	sink = doubled + limit;
	for (int turn = 0; turn < seed - 4; turn++) {
		int square = turn * turn;

		use(0);
		// expect here: turn = 0 then 1 then 2 | square = 0 then 1 then 4
		sink = square;
	}
	{
		int seed = doubled + 100;

		use(0);
		// expect here: seed = 114
		sink = seed;
	}
	return doubled;
}

// expect negate%return: $retval = -17
KEEP int negate(int number) { return -number; }

// expect pick%return: $retval->y = 6
KEEP struct point *pick(int index) { return &origin + index; }

// expect halve%return: ?$retval = 2.5
KEEP double halve(double number) { return number / 2; }

int main(void)
{
	/* Its name fills the array, and what follows is not zero. */
	struct shape other = { .name = "octagons", .corners = { { 0x2121, 0 } } };
	struct shape square = {
		.name = "square",
		.corners = { { 10, -20 }, { 30, -40 }, { 50, -60 } },
		.next = &other,
		.scale = 0.75f,
		.flags = { .mode = 5, .trim = -7, .on = true, .wide = 0x123456789a },
		.grid = { { 1, 2, 3 }, { 4, 5, -6 } },
	};
	int counts[] = { 9, 10, 33 };
	/* Read at run time, so that no call below is worked out by the compiler. */
	volatile int zero = 0;

	integers(-8, 200, -1600, 0xdeadbeef, -42, -5000000000, 7, -88);
	kinds(1.5f, -2.25, REVERSE, true, "idle");
	members(&square, counts);
	by_value((struct point){ 3, -4 }, square);
	sink = changed_at_once(20 + zero);
	starts_with_loop(3);
	address_taken(77);
	variadic(2, 5);
	first_caller(11);
	second_caller();
	third_caller(&counts[2]);
	sink = locals(7 + zero);
	sink = negate(17 + zero);
	use(pick(zero));
	sink = (long)halve(5 + zero);
	return 0;
}
