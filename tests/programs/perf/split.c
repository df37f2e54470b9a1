/* Spends its time in work(): three parts under heavy(), one part under light().
 * Usage: split MILLISECONDS-OF-CPU */
#include <stdlib.h>
#include <time.h>

#define SEPARATE __attribute__((noipa))

static volatile unsigned sink;

static inline __attribute__((always_inline)) unsigned stir(unsigned state)
{
	state ^= state << 13;
	state ^= state >> 17;
	return state * 2654435761u + (state >> 3);
}

SEPARATE void work(unsigned rounds)
{
	unsigned state = sink | 1;

	while (rounds--)
		state = stir(state);
	sink = state;
}

/* The increments keep the calls from becoming jumps. */
SEPARATE void heavy(unsigned rounds)
{
	work(3 * rounds);
	sink++;
}

SEPARATE void light(unsigned rounds)
{
	work(rounds);
	sink++;
}

int main(int argc, char **argv)
{
	clock_t end = clock() + atol(argc > 1 ? argv[1] : "1000") * (CLOCKS_PER_SEC / 1000);

	while (clock() < end) {
		/* Uneven, so that the program cannot fall into step with the sampling. */
		unsigned rounds = 100000 + sink % 100000;

		heavy(rounds);
		light(rounds);
	}
	return 0;
}
