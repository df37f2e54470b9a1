/* A library whose exported variable the loader moves into the program that uses it. */
int level = 1;

int read_level(void)
{
	return level;
}
