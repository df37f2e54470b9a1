/*
 * A real-time loop on CPU 0, driven by a timerfd, in which two rounds are late for one reason.
 *
 *   inversion  "low" holds a plain mutex while "medium" has its CPU
 *   pipeline   each round goes through a pipe to "parser", over TCP to "server" (another process, in
 *              epoll) and by a condition variable to "worker", which "hog" preempts
 *   flock      another process, "locker", sleeps with a file's lock
 *   faults     touch_buffer() touches fresh pages
 *   fsync      log_to_disk() writes and syncs
 *   work       crunch() computes
 *   beside CMD nothing of its own: the loop goes on until the shell command has ended
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

enum { ROUNDS = 30, PERIOD_MS = 20, DELAY_MS = 300, PAGE = 4096 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static sem_t start_low, start_hog;
static int requests[2], replies[2], listener, file, has_job;
static struct sockaddr_in address = { .sin_family = AF_INET };
static const char *mode;
static volatile long sink;

static int is(const char *name)
{
	return !strcmp(mode, name);
}

static long long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

#define FOR_DELAY for (long long end = now_ms() + DELAY_MS; now_ms() < end;)

static void become(const char *name, int priority)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(0, &set);
	prctl(PR_SET_NAME, name);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (sched_setaffinity(0, sizeof(set), &set) ||
	    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = priority }))
		err(1, "%s cannot become real-time", name);
}

static void put(int fd, char byte)
{
	if (write(fd, &byte, 1) != 1)
		_exit(1);
}

static char get(int fd)
{
	char byte;

	if (read(fd, &byte, 1) != 1)
		_exit(1);
	return byte;
}

static void spawn(void *(*body)(void *), void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, body, argument))
		errx(1, "pthread_create");
}

NOINLINE void crunch(void)
{
	FOR_DELAY
		for (int i = 0; i < 200000; i++)
			sink++;
}

NOINLINE void touch_buffer(void)
{
	enum { PAGES = 256 };

	FOR_DELAY {
		char *pages = mmap(NULL, PAGES * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		for (int i = 0; i < PAGES; i++)
			pages[i * PAGE] = 1;
		munmap(pages, PAGES * PAGE);
	}
}

NOINLINE void log_to_disk(void)
{
	FOR_DELAY {
		put(file, 1);
		fsync(file);
	}
}

static void *hog(void *name)
{
	become(name, 50);
	while (!sem_wait(&start_hog))
		crunch();
	return NULL;
}

static void *low(void *unused)
{
	become("low", 10);
	while (!sem_wait(&start_low)) {
		pthread_mutex_lock(&lock);
		sem_post(&start_hog);
		pthread_mutex_unlock(&lock);
	}
	return unused;
}

static void *worker(void *unused)
{
	become("worker", 40);
	pthread_mutex_lock(&lock);
	for (;;) {
		while (!has_job)
			pthread_cond_wait(&changed, &lock);
		has_job = 0;
		pthread_cond_broadcast(&changed);
	}
	return unused;
}

static void server(void)
{
	struct epoll_event event = { .events = EPOLLIN };
	int peer = accept(listener, NULL, NULL), poller = epoll_create1(0);

	become("server", 60);
	spawn(worker, NULL);
	spawn(hog, "hog");
	epoll_ctl(poller, EPOLL_CTL_ADD, peer, &event);
	while (epoll_wait(poller, &event, 1, -1) == 1) {
		if (get(peer))
			sem_post(&start_hog);
		pthread_mutex_lock(&lock);
		has_job = 1;
		pthread_cond_broadcast(&changed);
		while (has_job)
			pthread_cond_wait(&changed, &lock);
		pthread_mutex_unlock(&lock);
		put(peer, 0);
	}
	_exit(0);
}

static void *parser(void *unused)
{
	int peer = socket(AF_INET, SOCK_STREAM, 0);

	become("parser", 70);
	setsockopt(peer, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	if (connect(peer, (struct sockaddr *)&address, sizeof(address)))
		err(1, "connect");
	for (;;) {
		put(peer, get(requests[0]));
		put(replies[1], get(peer));
	}
	return unused;
}

static void locker(void)
{
	int own = open("planted.data", O_RDWR);

	become("locker", 90);
	while (get(requests[0])) {
		flock(own, LOCK_EX);
		put(replies[1], 0);
		usleep(DELAY_MS * 1000);
		flock(own, LOCK_UN);
	}
	_exit(0);
}

static void *run_and_exit(void *command)
{
	sem_wait(&start_low);
	char *words[] = {"bash", "-c", command, NULL};
	pid_t child;
	int status;
	if (posix_spawnp(&child, words[0], NULL, NULL, words, environ) || waitpid(child, &status, 0) < 0)
		exit(127);
	exit(status != 0);
}

NOINLINE void one_round(int is_late)
{
	if (is("inversion")) {
		pthread_mutex_lock(&lock);
		pthread_mutex_unlock(&lock);
		if (is_late)
			sem_post(&start_low);
	} else if (is("pipeline")) {
		put(requests[1], is_late);
		get(replies[0]);
	} else if (is_late && is("flock")) {
		put(requests[1], 1);
		get(replies[0]);
		flock(file, LOCK_EX);
		flock(file, LOCK_UN);
	} else if (is_late && is("faults")) {
		touch_buffer();
	} else if (is_late && is("fsync")) {
		log_to_disk();
	} else if (is_late && is("work")) {
		crunch();
	} else if (is_late && is("beside")) {
		sem_post(&start_low);
	}
}

static void start_pipeline(void)
{
	socklen_t size = sizeof(address);

	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	listener = socket(AF_INET, SOCK_STREAM, 0);
	if (bind(listener, (struct sockaddr *)&address, size) || listen(listener, 1) ||
	    getsockname(listener, (struct sockaddr *)&address, &size))
		err(1, "cannot listen");
	if (!fork())
		server();
	spawn(parser, NULL);
	put(requests[1], 0);
	get(replies[0]);
}

int main(int argc, char **argv)
{
	struct timespec period = { .tv_nsec = PERIOD_MS * 1000000 };
	int timer = timerfd_create(CLOCK_MONOTONIC, 0);
	uint64_t expiries;

	if (argc < 2)
		errx(2, "usage: planted inversion|pipeline|flock|faults|fsync|work|beside CMD");
	mode = argv[1];
	file = open("planted.data", O_CREAT | O_RDWR, 0600);
	if (file < 0 || pipe(requests) || pipe(replies))
		err(1, "cannot open files");
	sem_init(&start_low, 0, 0);
	sem_init(&start_hog, 0, 0);
	if (is("beside"))
		spawn(run_and_exit, argv[2]);
	become("loop", 80);
	if (is("inversion")) {
		spawn(low, NULL);
		spawn(hog, "medium");
	} else if (is("pipeline")) {
		start_pipeline();
	} else if (is("flock") && !fork()) {
		locker();
	}

	timerfd_settime(timer, 0, &(struct itimerspec){ period, period }, NULL);
	for (int round = 0; round < ROUNDS || is("beside"); round++) {
		if (read(timer, &expiries, sizeof(expiries)) < 0)
			err(1, "timerfd");
		one_round(round == 10 || round == 20);
	}
	return 0;
}
