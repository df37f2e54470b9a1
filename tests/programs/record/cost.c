/*
 * cost REPORT COMMAND...
 *
 * Runs the command, and writes to REPORT what it and its descendants took: seconds on the clock,
 * seconds of CPU, and the largest resident size in KiB.
 */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static double seconds(struct timeval time)
{
	return time.tv_sec + time.tv_usec / 1e6;
}

int main(int argc, char **argv)
{
	double start = now();
	struct rusage usage;
	FILE *report;
	int status;

	if (argc < 3)
		return 2;
	if (fork() == 0) {
		execvp(argv[2], argv + 2);
		_exit(127);
	}
	if (wait4(-1, &status, 0, &usage) < 0)
		return 1;
	report = fopen(argv[1], "w");
	if (!report)
		return 1;
	fprintf(report, "%.3f %.3f %ld\n", now() - start,
		seconds(usage.ru_utime) + seconds(usage.ru_stime), usage.ru_maxrss);
	return fclose(report) || !WIFEXITED(status) ? 1 : WEXITSTATUS(status);
}
