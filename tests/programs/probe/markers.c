/* A USDT marker that fires only while its semaphore says that someone listens. */
#define _SDT_HAS_SEMAPHORES 1
#include <stdio.h>
#include <sys/sdt.h>

volatile unsigned short shop_sale_semaphore __attribute__((section(".probes")));

int main(int argc, char **argv)
{
	if (shop_sale_semaphore)
		DTRACE_PROBE3(shop, sale, argc - 43, 7, argv[1]);
	printf("listeners=%d\n", shop_sale_semaphore);
	return 0;
}
