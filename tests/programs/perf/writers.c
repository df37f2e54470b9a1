/* Writes global variables a known number of times, from known lines.
 * Usage: writers [wait]: with an argument it first waits for a line on stdin. */
#include <stdio.h>
#include <stdlib.h>

#define SEPARATE __attribute__((noipa))

struct account {
	long id;
	int balance;
	int limit;
};

volatile long counter;
volatile struct account account;
volatile struct account *on_heap;
volatile char table[4096];

static inline __attribute__((always_inline)) void set_balance(int value)
{
	account.balance = value; /* the balance's line */
}

SEPARATE void often(int value)
{
	counter = value;
	set_balance(value);
	account.limit = value;
}

SEPARATE void seldom(int value)
{
	counter = -value;
	on_heap->limit = value;
}

int main(int argc, char **argv)
{
	on_heap = calloc(1, sizeof(*on_heap));
	if (argc > 1) {
		puts("waiting");
		fflush(stdout);
		getchar();
	}
	for (int round = 0; round < 30; round++)
		often(round);
	for (int round = 0; round < 10; round++)
		seldom(round);
	return 0;
}
