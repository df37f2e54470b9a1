// What every generated program shares. It calls `timed` in rounds, prints what does not depend on
// time, and writes to `truth` what a tracer must find.
#include <algorithm>
#include <atomic>
#include <csetjmp>
#include <cstdio>
#include <ctime>
#include <pthread.h>
#include <unistd.h>

#define CALLED __attribute__((noinline))
// Keeps a call from becoming a jump, and recursion from becoming a loop.
#define STAY() __asm__ volatile("" ::: "memory")

// The innermost place that an exception or a longjmp goes to.
struct Handler {
	jmp_buf jump;
	bool takes_jumps;
	// The calls of `timed` that are open around it.
	int open;
};

struct Thread {
	unsigned random;
	Handler *handler;
	long slept_ns;
	bool has_escaped;
	long sum, least_total, most_total, least_max, most_max;
};

// `fuel` bounds the depth; `open` counts the calls of `timed` that are open.
typedef int Function(Thread *thread, int fuel, int open);
extern "C" Function timed;
static std::atomic<int> entered, escaped;

static inline unsigned choose(Thread *thread, unsigned choices)
{
	thread->random = thread->random * 1103515245 + 12345;
	return (thread->random >> 16) % choices;
}

static inline int sleep_for(Thread *thread, int us)
{
	thread->slept_ns += 1000L * us;
	return usleep(us);
}

[[noreturn]] static inline void escape(Thread *thread, int open)
{
	escaped += open - thread->handler->open;
	thread->has_escaped = true;
	if (thread->handler->takes_jumps)
		longjmp(thread->handler->jump, 1);
	throw open;
}

CALLED static int guarded(Function *function, bool takes_jumps, Thread *thread, int fuel, int open)
{
	Handler handler, *outer = thread->handler;
	volatile int result = -1;

	handler.takes_jumps = takes_jumps;
	handler.open = open;
	thread->handler = &handler;
	try {
		if (!setjmp(handler.jump))
			result = function(thread, fuel, open);
	} catch (int) {
	}
	thread->handler = outer;
	return result;
}

static long now_ns()
{
	timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

static void *rounds(void *argument)
{
	Thread *thread = (Thread *)argument;
	Function *volatile root = timed;

	for (int round = 0; round < 8; round++) {
		thread->slept_ns = thread->has_escaped = 0;
		long start = now_ns();
		thread->sum += guarded(root, round % 2, thread, round, 0);
		long took = now_ns() - start, least = thread->has_escaped ? 0 : thread->slept_ns;
		thread->least_total += least;
		thread->most_total += took;
		thread->least_max = std::max(thread->least_max, least);
		thread->most_max = std::max(thread->most_max, took);
	}
	return nullptr;
}

static int run(unsigned seed, int thread_count)
{
	Thread threads[4] = {}, all = {};
	pthread_t ids[4];

	for (int i = 0; i < thread_count; i++) {
		threads[i].random = seed + i;
		pthread_create(&ids[i], nullptr, rounds, &threads[i]);
	}
	for (int i = 0; i < thread_count; i++) {
		pthread_join(ids[i], nullptr);
		all.sum += threads[i].sum;
		all.least_total += threads[i].least_total;
		all.most_total += threads[i].most_total;
		all.least_max = std::max(all.least_max, threads[i].least_max);
		all.most_max = std::max(all.most_max, threads[i].most_max);
	}
	printf("sum %ld of %d calls\n", all.sum, entered.load());
	FILE *truth = fopen("truth", "w");
	fprintf(truth, "{\"entered\": %d, \"escaped\": %d, \"total\": [%ld, %ld], \"max\": [%ld, %ld]}",
		entered.load(), escaped.load(), all.least_total, all.most_total, all.least_max, all.most_max);
	fclose(truth);
	return seed % 2 * 7;
}
