// Calls getppid 5 times from by_five and 3 times from by_three, with no library in between.
#include <sys/syscall.h>

static void ask(void)
{
	long number = SYS_getppid;
	__asm__ volatile("syscall" : "+a"(number) : : "rcx", "r11", "memory");
}

static void by_five(void)
{
	for (int i = 0; i < 5; i++)
		ask();
}

static void by_three(void)
{
	for (int i = 0; i < 3; i++)
		ask();
}

int main(void)
{
	by_five();
	by_three();
}
