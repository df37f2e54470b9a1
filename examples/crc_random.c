/*
 * Reads random data for ever and prints the CRC-32 of each block: something to probe.
 *
 *     gcc -g3 -o crc_random crc_random.c        (on 32-bit ARM, add -marm)
 *     tcmd record --probe 'main:35 crc' ./crc_random
 *
 * Line 35 of main, counted from its first line, follows the assignment to crc.
 * With a number as its argument, the program stops after that many blocks.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define BLOCK_SIZE 4096
#define PAUSE_US 5000
#define SOURCE "/dev/urandom"

/* The CRC of Ethernet and zlib, a bit at a time. */
uint32_t crc32(const unsigned char *data, size_t length)
{
	uint32_t remainder = 0xffffffff;

	for (size_t i = 0; i < length; i++) {
		remainder ^= data[i];
		for (int bit = 0; bit < 8; bit++)
			remainder = (remainder >> 1) ^ (remainder & 1 ? 0xedb88320 : 0);
	}
	return ~remainder;
}

int main(int argc, char **argv)
{
	unsigned char block[BLOCK_SIZE];
	long limit = -1;
	long count = 0;
	uint32_t crc = 0;
	ssize_t length;
	int fd;

	if (argc > 2) {
		fprintf(stderr, "usage: %s [BLOCKS]\n", argv[0]);
		return 2;
	}
	if (argc == 2)
		limit = atol(argv[1]);

	/* Each line must be out before Ctrl-C ends the program, also in a pipe. */
	setvbuf(stdout, NULL, _IOLBF, 0);

	fd = open(SOURCE, O_RDONLY);
	if (fd < 0) {
		perror(SOURCE);
		return 1;
	}

	while (limit < 0 || count < limit) {
		/* A short read is fine: the CRC covers what came. */
		length = read(fd, block, sizeof(block));
		if (length <= 0) {
			perror(SOURCE);
			close(fd);
			return 1;
		}

		crc = crc32(block, (size_t)length);
		printf("crc=0x%" PRIx32 "\n", crc);

		count++;
		usleep(PAUSE_US);
	}

	close(fd);
	return 0;
}
