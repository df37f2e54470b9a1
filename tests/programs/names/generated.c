// A tiny just-in-time compiler for x86-64. It runs each of its functions for the given milliseconds.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

typedef void generated(void (*callee)(void));

static volatile int sink;

static void callback(void)
{
	for (int i = 0; i < 20000; i++)
		sink = i;
}

static generated *compile(const char *name, const char *code, size_t size)
{
	void *place = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[64];
	snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "a");
	fprintf(map, "%p %zx %s\n", place, size, name);
	fclose(map);
	return (generated *)memcpy(place, code, size);
}

#define COMPILE(name, code) compile(name, code, sizeof code - 1)

static void enter(generated *function, long milliseconds)
{
	for (clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < end;)
		function(callback);
}

int main(int argc, char **argv)
{
	long milliseconds = atol(argv[1]);
	// mov $0x100000,%ecx; 1: dec %ecx; jnz 1b; ret
	enter(COMPILE("jit_leaf", "\xb9\x00\x00\x10\x00\xff\xc9\x75\xfc\xc3"), milliseconds);
	// push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret
	enter(COMPILE("jit_framed", "\x55\x48\x89\xe5\xff\xd7\x5d\xc3"), milliseconds);
	// sub $8,%rsp; call *%rdi; add $8,%rsp; ret, as Python 3.12 does.
	enter(COMPILE("py::trampoline", "\x48\x83\xec\x08\xff\xd7\x48\x83\xc4\x08\xc3"), milliseconds);
	// push $0; call *%rdi; pop %rax; ret. The frame pointer stays that of `enter`.
	enter(COMPILE("jit_frameless", "\x6a\x00\xff\xd7\x58\xc3"), milliseconds);
}
