/*
 * Counted work, so that a test knows what a whole recording holds.
 *
 *     load markers COUNT [PAUSE_US [TAG]]   writes "TAG=0;", "TAG=1;", ... to trace_marker
 *     load noise COUNT                      the same, padded with text that hardly compresses
 *     load syscalls COUNT                   calls getppid
 *     load tasks COUNT                      starts "task0", "task1", ..., which each call getppid
 *
 * MARKER names another trace_marker than the top buffer's.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int markers(long count, long pause_us, const char *tag, int padding)
{
	const char *path = getenv("MARKER") ?: "/sys/kernel/tracing/trace_marker";
	int fd = open(path, O_WRONLY);
	char text[512];

	for (long n = 0; n < count; n++) {
		int length = snprintf(text, 64, "%s=%ld;", tag, n);

		for (int i = 0; i < padding; i++)
			text[length++] = 'A' + random() % 58;
		/* A marker that the kernel turns away is part of the test. */
		if (write(fd, text, length) < 0 && fd < 0)
			return 1;
		if (pause_us)
			usleep(pause_us);
	}
	return 0;
}

static void tasks(long count)
{
	char name[32];

	for (long n = 0; n < count; n++) {
		if (fork() == 0) {
			snprintf(name, sizeof(name), "task%ld", n);
			prctl(PR_SET_NAME, name);
			syscall(SYS_getppid);
			_exit(0);
		}
		wait(NULL);
	}
}

int main(int argc, char **argv)
{
	long count = argc > 2 ? atol(argv[2]) : 0;
	const char *job = argc > 2 ? argv[1] : "";

	if (!strcmp(job, "markers"))
		return markers(count, argc > 3 ? atol(argv[3]) : 0, argc > 4 ? argv[4] : "mark", 0);
	if (!strcmp(job, "noise"))
		return markers(count, 0, "mark", 200);
	if (!strcmp(job, "syscalls"))
		while (count--)
			syscall(SYS_getppid);
	else if (!strcmp(job, "tasks"))
		tasks(count);
	else
		return 2;
	return 0;
}
