// Values for probes to record; values.c explains the comments.

#define KEEP __attribute__((noinline))

volatile long sink;

KEEP void use(const void *pointer)
{
	__asm__ volatile("" : : "r"(pointer) : "memory");
}

namespace drive {

enum class Mode : unsigned char { Eco = 1, Sport = 200 };

int shifts = 55;

struct Part {
	virtual void service() { sink = serial; }
	int serial = 4711;
};

struct Weighed {
	double weight = 12.5;
};

class Gear : public Part, public Weighed {
public:
	explicit Gear(int teeth);
	int shift(int steps, bool force);
	Gear &operator<<(long amount);

	static short made;

private:
	int ratio;
	Mode mode = Mode::Sport;
};

short Gear::made = -3;

// expect drive::Gear::Gear: teeth = 19
KEEP Gear::Gear(int teeth) : ratio(teeth) {}

// expect drive::Gear::shift: steps = -2 | force = true | this->ratio = 19 | mode = Sport
// expect drive::Gear::shift: this->serial = 4711 | this->weight = 12.5 | shifts = 55
// expect drive::Gear::shift: drive::Gear::made = -3
// expect Gear::shift%return: $retval = 18
KEEP int Gear::shift(int steps, bool force)
{
	use(this);
	return ratio + steps + force;
}

// expect operator<<: amount = 64
KEEP Gear &Gear::operator<<(long amount)
{
	sink = amount;
	return *this;
}

} // namespace drive

namespace ns {

// expect ns::f: either = 7 then 2.5
KEEP void f(int either) { sink = either; }
KEEP void f(double either) { sink = static_cast<long>(either); }

// expect ns::g(const char *): text = "chosen"
KEEP void g(int other) { sink = other; }
KEEP void g(const char *text) { use(text); }

} // namespace ns

// expect twice: item = -21 then 0x15
template <typename T> KEEP void twice(T item)
{
	sink = item + item;
}

struct Owner {
	Owner(int id) : id(id) {}
	Owner(const Owner &other) : id(other.id) { use(this); }
	int id;
};

// expect references: number = 99 | part.serial = 4711 | copied.id = 8
KEEP void references(const int &number, drive::Part &part, Owner copied)
{
	use(&number);
	use(&part);
	use(&copied);
}

KEEP void ranges(const short (&readings)[3])
{
	for (short reading : readings) {
		use(&readings);
		// expect here: reading = 5 then -6 then 7
		sink = reading;
		use(nullptr);
	}
}

int main()
{
	volatile int zero = 0;
	drive::Gear gear(19 + zero);
	const short readings[] = { 5, -6, 7 };

	sink = gear.shift(zero - 2, !zero);
	gear << (64 + zero);
	ns::f(7);
	ns::f(2.5);
	ns::g(1);
	ns::g("chosen");
	twice(zero - 21);
	twice(zero + 21u);
	references(99, gear, Owner(8));
	ranges(readings);
}
