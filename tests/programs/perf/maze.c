/* Runs through the kinds of frame that trip unwinders: functions that are mostly prologue and
 * epilogue, alloca, saved floating-point registers, recursion, a callback from libc, a signal
 * handler, the vdso and a thread. tests/kernel/tests/profiling/mod.rs lists who calls whom.
 * Usage: maze MILLISECONDS-OF-CPU [RECURSION-DEPTH] */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#define SEPARATE __attribute__((noipa))

static volatile unsigned sink;
static clock_t end;
static int depth = 6;

SEPARATE unsigned maze_leaf(unsigned x)
{
	return x * 3 + sink;
}

SEPARATE unsigned maze_inner(unsigned x)
{
	volatile unsigned locals[6] = { x };

	if (x % 8 == 0)
		return x;
	return maze_leaf(locals[0]) + maze_leaf(x + 1);
}

SEPARATE unsigned maze_outer(unsigned rounds)
{
	unsigned sum = 0;

	while (rounds--)
		sum += maze_inner(rounds);
	return sum;
}

SEPARATE unsigned maze_alloca(unsigned size)
{
	volatile char *room = alloca(size);

	room[0] = maze_outer(300);
	return room[0];
}

SEPARATE double maze_float(double x)
{
	return x * maze_outer(150) + x / (1 + maze_outer(150));
}

SEPARATE unsigned maze_recurse(int level)
{
	volatile unsigned locals[16] = { level };

	return (level ? maze_recurse(level - 1) : maze_outer(300)) + locals[0];
}

SEPARATE int maze_compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

SEPARATE void maze_sort(void)
{
	int numbers[64];

	for (int i = 0; i < 64; i++)
		numbers[i] = i * 37 % 64;
	qsort(numbers, 64, sizeof(int), maze_compare);
	sink += numbers[1];
}

SEPARATE void maze_handler(int number)
{
	sink += maze_outer(2000 + number);
}

SEPARATE void maze_signal(void)
{
	raise(SIGUSR1);
	sink++;
}

SEPARATE void maze_clock(void)
{
	struct timespec now;

	for (int i = 0; i < 8; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);
	sink++;
}

SEPARATE void maze_run(void)
{
	while (clock() < end) {
		for (int i = 0; i < 8; i++) {
			sink += maze_alloca(16 + sink % 200);
			sink += maze_float(1.5);
			sink += maze_recurse(depth);
			maze_sort();
		}
		maze_signal();
		maze_clock();
	}
}

SEPARATE void *maze_thread(void *unused)
{
	maze_run();
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	end = clock() + atol(argc > 1 ? argv[1] : "1000") * (CLOCKS_PER_SEC / 1000);
	if (argc > 2)
		depth = atoi(argv[2]);
	signal(SIGUSR1, maze_handler);
	pthread_create(&thread, NULL, maze_thread, NULL);
	maze_run();
	return pthread_join(thread, NULL);
}
