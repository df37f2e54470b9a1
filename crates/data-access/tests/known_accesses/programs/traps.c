/* Code in which the obvious answer is wrong. Little of it can be named, and none may be misnamed. */
#include <stdint.h>
#include "known.h"

#define NEW(type, count) ({ type *new_ = take(sizeof(type) * (count)); KNOWN(new_, count); new_; })

struct apple { long seeds, weight; };
struct pear { long stalk; double ripeness; };
struct span { int from, to; };
struct row { struct span span; float scale, bias; };
struct grid { int width; short cells[4][6]; int height; long low[3], high[3]; };
struct page { int kind; unsigned body; };
struct packet { long length, flags; };
struct halves { short low, high; };
struct tally { int spaces[48], digits[10], others['a'], letters[26]; };
struct wide { long words[8]; } __attribute__((aligned(64)));

struct apple apples[3];
struct pear pears[5];
struct span spans[5];
struct apple *lone;
/* Whichever way round they are placed, one lies just 48 elements before `by_digit`. */
struct apple below['0'] = { 1 };
struct pear by_digit['0'] = { 1 };
struct apple above['0'] = { 1 };

APART void show(const void *object) { opaque((long)object); }

/* Compilers step through both arrays with one counter, or with one pointer and a difference. */
APART void zip(struct apple *a, const struct pear *p, struct row *r, int count)
{
	for (int i = 0; i < count; i++) {
		a[i].weight = p[i].stalk + r[i].span.to;
		r[i].scale = a[i].seeds;
	}
}

static inline int length(const struct span *span) { return span->to - span->from; }

/* The only pointer with a name is the one to the inner struct. */
APART float inner(void *rows, int count)
{
	float sum = 0;
	for (int i = 0; i < count; i++)
		sum += length(&((struct row *)rows)[i].span) * ((struct row *)rows)[i].bias;
	return sum;
}

/* Both branches have the same instructions, which may be merged. */
APART void merged(void *first, void *second, int which)
{
	if (which) {
		struct apple *apple = first;
		show(&apple->weight);
		apple->seeds += 3;
	} else {
		struct pear *pear = second;
		show(pear);
		pear->stalk += 3;
	}
}

APART long chosen(struct apple *apple, struct pear *pear, int which) { return *(which ? &apple->weight : &pear->stalk); }

/* The variables of these blocks may share a stack slot. */
APART long shared_slots(int count)
{
	long sum = 0;
	for (int i = 0; i < count; i++) {
		if (i & 1) {
			struct apple apple;
			KNOWN(&apple, 1);
			apple.seeds = i;
			show(&apple);
			sum += apple.seeds;
			forget(&apple);
		} else {
			struct pear pear;
			KNOWN(&pear, 1);
			pear.stalk = i;
			show(&pear);
			sum += pear.stalk;
			forget(&pear);
		}
	}
	return sum;
}

APART long realigned(int count)
{
	struct wide wide;
	struct apple apple;
	struct span some[count];
	KNOWN(&wide, 1);
	KNOWN(&apple, 1);
	KNOWN(some, count);
	for (int i = 0; i < count; i++)
		apple.weight = wide.words[i & 7] = some[i].to = opaque(i);
	long sum = apple.weight + wide.words[1] + some[1].to;
	forget(some);
	forget(&apple);
	forget(&wide);
	return sum;
}

APART long neighbours(struct grid *grid, int row, int column)
{
	long sum = grid->cells[row - 1][column - 1] + grid->high[row - 2] + grid->low[column + 1];
	for (int i = 2; i >= 0; i--)
		sum += grid->high[i] * opaque(grid->low[i]);
	return sum + grid->high[column - 1] + grid->high[row - 1];
}

/* The constant part of each address lies in another variable. */
APART long previous(long i) { return pears[i - 1].stalk + spans[i - 2].to + apples[i - 2].weight; }

APART long at_offset(const struct page *page) { return ((const struct packet *)((const char *)page + page->body))->flags; }
APART long behind(const struct apple *apple, long i) { return ((const struct pear *)(apple + 1))[i].stalk; }
APART long tagged(const struct apple *apple) { return ((const struct pear *)(apple->seeds & ~3L))->stalk; }
APART long ends(const struct apple *first, const struct apple *end) { return first->seeds + ((const struct pear *)end)[1].stalk; }

APART long narrower(const struct span *span) { return ((const struct halves *)span)->high; }

APART long characters(const struct tally *tally, long digit, long letter)
{
	return tally->digits[digit - '0'] + tally->letters[letter - 'a'] + by_digit[digit - '0'].stalk;
}

/* gcc keeps one of two cases that have the same instructions. */
APART long cases(int kind, void *any)
{
	switch (kind) {
	case 0: { struct apple *apple = any; return apple->seeds + 1; }
	case 1: { struct span *span = any; return span->to; }
	case 2: { struct pear *pear = any; return pear->stalk + 1; }
	default: return 0;
	}
}

void run(void)
{
	int count = opaque(9);
	struct apple *apple = NEW(struct apple, count);
	struct pear *pear = NEW(struct pear, count);
	struct row *rows = NEW(struct row, count);
	zip(apple, pear, rows, count);
	opaque(inner(rows, count));
	for (int which = 0; which < opaque(2); which++) {
		merged(apple, pear, which);
		opaque(chosen(apple, pear, which));
	}
	opaque(shared_slots(count) + realigned(count) + previous(opaque(2)));
	opaque(neighbours(NEW(struct grid, 1), opaque(2), opaque(1)));
	opaque(characters(NEW(struct tally, 1), opaque('3'), opaque('c')));
	opaque(narrower((struct span *)NEW(struct halves, 1)));
	opaque(cases(opaque(0), apple) + cases(opaque(1), spans) + cases(opaque(2), pear));

	struct page *page = take(64);
	KNOWN(page, 1);
	KNOWN((struct packet *)((char *)page + 16), 1);
	page->body = opaque(16);
	lone = take(sizeof(struct apple) + 2 * sizeof(struct pear));
	KNOWN(lone, 1);
	KNOWN((struct pear *)(lone + 1), 2);
	lone->seeds = (long)pear | 1;
	opaque(at_offset(page) + behind(lone, opaque(1)) + tagged(lone) + ends(lone, lone + opaque(1)));
}
