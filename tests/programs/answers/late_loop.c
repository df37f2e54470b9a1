/* A loop on CPU 0 that some rounds find 150 ms late, for the reason named on the command line. */
#define _GNU_SOURCE
#include <err.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>

enum { ROUNDS = 24, PERIOD_MS = 20, DELAY_MS = 150, QUIET_MS = 200 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void sleep_ms(long ms)
{
	nanosleep(&(struct timespec){ .tv_nsec = ms * 1000000 }, NULL);
}

static long long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

static void pin(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		err(1, "sched_setaffinity");
}

static void *hog(void *cpu)
{
	prctl(PR_SET_NAME, "hog");
	pin((long)cpu);
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 50 }))
		err(1, "sched_setscheduler");
	for (;;) {
		sleep_ms(QUIET_MS);
		for (long long end = now_ms() + DELAY_MS; now_ms() < end;)
			;
	}
	return NULL;
}

static void *holder(void *unused)
{
	prctl(PR_SET_NAME, "holder");
	for (;;) {
		sleep_ms(QUIET_MS);
		pthread_mutex_lock(&lock);
		sleep_ms(DELAY_MS);
		pthread_mutex_unlock(&lock);
	}
	return unused;
}

void one_round(long period_ms, int extra_ms)
{
	pthread_mutex_lock(&lock);
	pthread_mutex_unlock(&lock);
	if (extra_ms)
		poll(NULL, 0, extra_ms);
	sleep_ms(period_ms);
}

int main(int argc, char **argv)
{
	const char *cause = argc == 2 ? argv[1] : "";
	int is_steady = !strcmp(cause, "none"), sleeps = !strcmp(cause, "sleep");
	int rounds = is_steady ? 8 : ROUNDS;
	pthread_t other;

	pin(0);
	if (!strcmp(cause, "hog") || is_steady)
		pthread_create(&other, NULL, hog, (void *)(long)is_steady);
	else if (!strcmp(cause, "lock"))
		pthread_create(&other, NULL, holder, NULL);
	else if (!sleeps)
		errx(2, "usage: late_loop hog|lock|sleep|none");

	/* A steady loop gets a long period, beside which an emulator's hiccups are small. */
	for (int round = 0; round < rounds; round++)
		one_round(is_steady ? 10 * PERIOD_MS : PERIOD_MS, sleeps && round % 8 == 3 ? DELAY_MS : 0);
	printf("%d rounds\n", rounds);
	return 0;
}
