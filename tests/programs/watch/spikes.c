/*
 * spikes PLAN...
 *
 * A real-time loop on CPU 0 that calls step() every 2 ms, and does what each word says in turn:
 *
 *   N         N quiet rounds
 *   hog:MS    the thread "hog" takes the CPU in the middle of a round
 *   late:MS   "hog" takes it while the loop sleeps, so that the loop wakes about MS late
 *   work:MS   crunch() computes; "starved" on stderr says that the host left it little of that time
 *   nap:MS    nap() sleeps
 *   deep:MS   descend() calls itself 20 deep, and sleeps a twentieth of the time after each call
 *   threads:N starts N threads, one after the other, each of which calls step() once
 *   until:F   quiet rounds until the file F exists
 *   crash     writes through a null pointer
 */
#define _GNU_SOURCE
#include <err.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

enum { PERIOD_US = 2000, DEPTH = 20, LEAST_WORK_PERCENT = 55 };

static sem_t start_hog;
static volatile long sink, hog_ms, hog_after_ms;

static long long now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static void become(const char *name, int priority)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(0, &set);
	prctl(PR_SET_NAME, name);
	if (sched_setaffinity(0, sizeof(set), &set) ||
	    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = priority }))
		err(1, "%s cannot become real-time", name);
}

/* Gives the percentage of the time that went to work, going by its fastest round. */
NOINLINE long crunch(long ms)
{
	long long start = now_us(), last = start, fastest = LLONG_MAX, rounds = 0;

	for (long long now; last <= start + ms * 1000; last = now, rounds++) {
		for (int i = 0; i < 200000; i++)
			sink++;
		now = now_us();
		fastest = now - last < fastest ? now - last : fastest;
	}
	return 100 * rounds * fastest / (last - start);
}

NOINLINE void nap(long ms)
{
	usleep(ms * 1000);
	sink++;
}

NOINLINE void descend(int depth, long ms)
{
	if (depth > 1)
		descend(depth - 1, ms);
	usleep(ms * 1000 / DEPTH);
	sink++;
}

static void *hog(void *unused)
{
	become("hog", 90);
	while (!sem_wait(&start_hog)) {
		if (hog_after_ms)
			usleep(hog_after_ms * 1000);
		crunch(hog_ms);
	}
	return unused;
}

static int is(const char *word, const char *kind)
{
	return !strncmp(word, kind, strlen(kind));
}

NOINLINE void step(const char *word, long ms)
{
	if (is(word, "hog:")) {
		hog_ms = ms;
		hog_after_ms = 0;
		sem_post(&start_hog);
	} else if (is(word, "late:")) {
		hog_ms = ms + 100;
		hog_after_ms = 100;
		sem_post(&start_hog);
		usleep(200 * 1000);
	} else if (is(word, "work:")) {
		if (crunch(ms) < LEAST_WORK_PERCENT)
			warnx("starved");
	} else if (is(word, "nap:")) {
		nap(ms);
	} else if (is(word, "deep:")) {
		descend(DEPTH, ms);
	} else if (is(word, "crash")) {
		*(volatile int *)ms = 0;
	}
	sink++;
}

static void round_of(const char *word, long ms)
{
	usleep(PERIOD_US);
	step(word, ms);
}

static void *one_step(void *unused)
{
	step("", 0);
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	sem_init(&start_hog, 0, 0);
	pthread_create(&thread, NULL, hog, NULL);
	become("loop", 80);
	for (char **word = argv + 1; word < argv + argc; word++) {
		const char *value = strchr(*word, ':') ? strchr(*word, ':') + 1 : *word;
		long number = atol(value);

		if (is(*word, "until:")) {
			while (access(value, F_OK))
				round_of("", 0);
		} else if (is(*word, "threads:")) {
			while (number-- && !pthread_create(&thread, NULL, one_step, NULL))
				pthread_join(thread, NULL);
		} else if (value == *word && number) {
			while (number--)
				round_of("", 0);
		} else {
			round_of(*word, number);
		}
	}
	return 0;
}
