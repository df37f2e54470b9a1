/* One inlined function whose argument is live in one caller, constant in a second, dead in a third. */
volatile int sink;

__attribute__((noinline, pure)) int lookup(int key)
{
	return key * sink;
}

static inline __attribute__((always_inline)) void step(int amount, int wanted)
{
	sink = 1;
	if (wanted)
		sink = amount;
}

__attribute__((noinline)) void live(int amount) { step(amount, 1); }
__attribute__((noinline)) void constant(void) { step(-7, 1); }
__attribute__((noinline)) void dead(int key) { step(lookup(key), 0); }

int main(void)
{
	live(41);
	constant();
	dead(3);
	return 0;
}
