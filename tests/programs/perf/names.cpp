// Spends a third of a second in functions whose names need demangling.
#include <ctime>

static volatile unsigned sink;

namespace shapes {
template <typename Number> struct Grid {
	__attribute__((noipa)) void fill(Number rounds)
	{
		while (rounds--)
			sink = sink + 1;
	}
};
}

namespace {
struct Painter {
	__attribute__((noipa)) void operator()(int rounds) const
	{
		shapes::Grid<int>().fill(rounds);
		sink = 0;
	}
};
}

int main()
{
	for (auto end = std::clock() + CLOCKS_PER_SEC / 3; std::clock() < end;)
		Painter()(500000);
}
