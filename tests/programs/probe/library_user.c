extern int level;
int read_level(void);

int main(void)
{
	level = 42;
	return read_level() != 42;
}
