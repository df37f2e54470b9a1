// Calls parse six times. The fourth call throws.
#include <cstdio>
#include <stdexcept>

__attribute__((noipa)) int parse(int n)
{
	if (n == 3)
		throw std::runtime_error("bad");
	return n;
}

int main()
{
	int ok = 0;
	for (int i = 0; i < 6; i++) {
		try {
			parse(i);
			ok++;
		} catch (const std::exception &) {
		}
	}
	std::printf("ok %d\n", ok);
}
