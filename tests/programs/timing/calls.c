/* calls CASE: runs one kind of call, and writes to `truth` how long it took by its own clock. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define CALLED __attribute__((noipa))

/* Sleeps 2 ms at each level. */
CALLED int walk(int depth)
{
	usleep(2000);
	if (depth > 1)
		walk(depth - 1);
	__asm__ volatile("");
	return depth;
}

int nap(int us)
{
	usleep(us);
	return us;
}

/* When optimised, these two end in a jump: to the C library, and through a pointer. */
CALLED int by_library(int us)
{
	return usleep(us);
}

int (*volatile pointer)(int) = nap;

CALLED int by_pointer(int us)
{
	return pointer(us);
}

/* When optimised, its loop starts at its first instruction. */
CALLED void count_down(volatile int *left)
{
	while (--*left)
		;
}

CALLED size_t fill(size_t bytes)
{
	return bytes + 1;
}

static ucontext_t scheduler, coroutines[2];

CALLED int yields(int id)
{
	swapcontext(&coroutines[id], &scheduler);
	return id;
}

static void coroutine(int id)
{
	for (int i = 0; i < 3; i++)
		yields(id);
}

static void run_coroutines(void)
{
	static char stacks[2][65536];

	for (int id = 0; id < 2; id++) {
		getcontext(&coroutines[id]);
		coroutines[id].uc_stack = (stack_t){.ss_sp = stacks[id], .ss_size = sizeof(stacks[id])};
		coroutines[id].uc_link = &scheduler;
		makecontext(&coroutines[id], (void (*)(void))coroutine, 1, id);
	}
	for (int turn = 0; turn < 8; turn++) {
		swapcontext(&scheduler, &coroutines[turn % 2]);
		usleep(10000);
	}
}

enum { SLEEPERS = 40 };
static pthread_barrier_t together;

static void *sleeper(void *ms)
{
	pthread_barrier_wait(&together);
	usleep(1000 * (long)ms);
	return NULL;
}

/* The longest sleeps start last, when a return probe's first slots are taken. */
static void run_sleepers(void)
{
	pthread_t threads[SLEEPERS];

	pthread_barrier_init(&together, NULL, SLEEPERS);
	for (long i = 0; i < SLEEPERS; i++)
		pthread_create(&threads[i], NULL, sleeper, (void *)(i == SLEEPERS / 2 ? 600L : 300L));
	for (int i = 0; i < SLEEPERS; i++)
		pthread_join(threads[i], NULL);
}

/* Only 3 of the 103 calls change the mask, and so reach the kernel's function of the same name. */
static void run_sigprocmask(void)
{
	sigset_t set;

	sigemptyset(&set);
	for (int i = 0; i < 103; i++)
		sigprocmask(SIG_BLOCK, i < 3 ? &set : NULL, &set);
}

static long long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int main(int argc, char **argv)
{
	const char *name = argc > 1 ? argv[1] : "";
	long long start = now_ns();

	if (!strcmp(name, "walk")) {
		walk(100);
	} else if (!strcmp(name, "nap")) {
		for (int i = 0; i < 9; i++)
			nap(1000);
		pointer(1000);
	} else if (!strcmp(name, "by_library")) {
		int (*volatile unseen)(int) = by_library;
		unseen(30000);
	} else if (!strcmp(name, "by_pointer")) {
		by_pointer(30000);
	} else if (!strcmp(name, "count_down")) {
		for (int i = 0; i < 3; i++)
			count_down(&(int){5});
	} else if (!strcmp(name, "yields")) {
		run_coroutines();
	} else if (!strcmp(name, "sleepers")) {
		run_sleepers();
	} else if (!strcmp(name, "sigprocmask")) {
		run_sigprocmask();
	} else if (!strcmp(name, "library")) {
		void *(*volatile copy)(void *, const void *, size_t) = memcpy;
		static char buffers[2][12345];
		for (int i = 0; i < 7; i++)
			copy(buffers[0], buffers[1], sizeof(buffers[0]));
		free(realpath("/", NULL));
		fill(1001);
	} else if (!strcmp(name, "serve")) {
		puts("ready");
		fflush(stdout);
		while (getchar() == '\n')
			walk(1);
		return 0;
	}
	long long took = now_ns() - start;
	FILE *truth = fopen("truth", "w");
	fprintf(truth, "%lld", took);
	return fclose(truth);
}
