/* A service before and after an upgrade: with -DV2, parse() does three times the work and store() syncs. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef V2
#define PARSE_STEPS 300000
#else
#define PARSE_STEPS 100000
#endif

static volatile long sink;
static int database;

__attribute__((noinline)) void parse(void)
{
	for (int i = 0; i < PARSE_STEPS; i++)
		sink += i;
}

__attribute__((noinline)) void compute(void)
{
	for (int i = 0; i < 200000; i++)
		sink ^= i;
}

__attribute__((noinline)) void store(void)
{
	char row[512] = {0};

	if (write(database, row, sizeof row) < 0)
		_exit(1);
#ifdef V2
	fsync(database);
#endif
}

__attribute__((noinline)) void handle(void)
{
	parse();
	compute();
	store();
}

int main(int argc, char **argv)
{
	int requests = argc > 1 ? atoi(argv[1]) : 200;

	database = open("db", O_CREAT | O_WRONLY | O_TRUNC, 0600);
	for (int i = 0; i < requests; i++)
		handle();
	return 0;
}
