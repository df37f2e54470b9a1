// Waits in known ways.
//
//   waits           ten times: sleeps 60 ms, waits 20 ms for a child, and runs 10 ms
//   waits mutex     four threads take hot_lock for 5 ms, ten times each, and one awaits a condition
//   waits kernel    two threads write to one file, and so contend for its inode's lock
//   waits deadlock  two threads each hold the lock that the other wants, until it is killed
//
// The first two print the milliseconds that they measured themselves.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, noclone))
#define NO_TAIL_CALL() asm volatile("")

pthread_mutex_t hot_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t quiet_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t all_done = PTHREAD_COND_INITIALIZER;
struct {
	long count;
	pthread_mutex_t lock;
} accounts[2];

static int requests[2], replies[2], is_done;
static double waited_ms;
static pthread_barrier_t both_hold;

static double now_ms(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

KEPT void burn(int ms)
{
	for (double end = now_ms() + ms; now_ms() < end;)
		for (volatile int i = 0; i < 20000; i++)
			;
}

KEPT void wait_db(void)
{
	usleep(60000);
	NO_TAIL_CALL();
}

KEPT void wait_pipe(void)
{
	char byte = 0;
	if (write(requests[1], &byte, 1) != 1 || read(replies[0], &byte, 1) != 1)
		exit(1);
}

static void serve(void)
{
	char byte;
	prctl(PR_SET_NAME, "backend");
	close(requests[1]);
	while (read(requests[0], &byte, 1) > 0) {
		usleep(20000);
		if (write(replies[1], &byte, 1) != 1)
			break;
	}
	_exit(0);
}

static void make_requests(void)
{
	double db = 0, pipe_ms = 0, burnt = 0;
	if (pipe(requests) || pipe(replies))
		exit(1);
	if (!fork())
		serve();
	for (int i = 0; i < 10; i++) {
		double start = now_ms();
		wait_db();
		double slept = now_ms();
		wait_pipe();
		double answered = now_ms();
		burn(10);
		db += slept - start, pipe_ms += answered - slept, burnt += now_ms() - answered;
	}
	close(requests[1]);
	wait(NULL);
	printf("%f %f %f\n", db, pipe_ms, burnt);
}

KEPT void critical(void)
{
	double start = now_ms();
	pthread_mutex_lock(&hot_lock);
	waited_ms += now_ms() - start;
	burn(5);
	pthread_mutex_unlock(&hot_lock);
	NO_TAIL_CALL();
}

static void *contend(void *unused)
{
	for (int i = 0; i < 10; i++) {
		critical();
		usleep(100);
	}
	return unused;
}

static void *await_end(void *unused)
{
	pthread_mutex_lock(&quiet_lock);
	while (!is_done)
		pthread_cond_wait(&all_done, &quiet_lock);
	pthread_mutex_unlock(&quiet_lock);
	return unused;
}

static void *write_file(void *unused)
{
	static char block[1 << 20];
	int file = open("written", O_WRONLY | O_CREAT, 0600);
	for (double end = now_ms() + 300; now_ms() < end;)
		if (pwrite(file, block, sizeof block, 0) < 0)
			exit(1);
	return unused;
}

KEPT void *transfer(void *from)
{
	int first = from != NULL;
	pthread_mutex_lock(&accounts[first].lock);
	if (pthread_barrier_wait(&both_hold)) {
		puts("stuck");
		fflush(stdout);
	}
	pthread_mutex_lock(&accounts[!first].lock);
	return from;
}

static void run_threads(int count, void *(*work)(void *))
{
	pthread_t threads[count];
	for (long i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, work, (void *)i);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
	if (argc == 1) {
		make_requests();
	} else if (!strcmp(argv[1], "mutex")) {
		pthread_t idler;
		pthread_create(&idler, NULL, await_end, NULL);
		run_threads(4, contend);
		pthread_mutex_lock(&quiet_lock);
		is_done = 1;
		pthread_mutex_unlock(&quiet_lock);
		pthread_cond_signal(&all_done);
		pthread_join(idler, NULL);
		printf("%f\n", waited_ms);
	} else if (!strcmp(argv[1], "kernel")) {
		run_threads(2, write_file);
	} else {
		pthread_barrier_init(&both_hold, NULL, 2);
		run_threads(2, transfer);
	}
	return 0;
}
