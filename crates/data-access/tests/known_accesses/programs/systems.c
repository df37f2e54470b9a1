/* The data structures of systems code, and the idioms that mislead a profiler. */
#include <stdint.h>
#include "known.h"

#define NEW(type, count) ({ type *new_ = take(sizeof(type) * (count)); KNOWN(new_, count); new_; })
#define container_of(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

struct link { struct link *next, *prev; };
struct vector { float x, y, z; };
typedef struct { int count; } counter;
struct task {
	int id;
	unsigned state : 3, priority : 5, is_idle : 1;
	uint64_t runtime;
	struct link queue;
	struct task *parent;
	counter users;
	char name[12];
	short weights[6];
};
struct particle { struct vector position, velocity; double mass; };
struct tree { struct tree *left, *right; long key; unsigned char height; };
struct entry { struct entry *next; unsigned hash; const char *key; long value; };
struct table { size_t size, used; struct entry **buckets; };
struct ring { unsigned head, tail; struct slot { long stamp; int kind, length; } slots[8]; };
struct sides { long left[8], right[8]; };
struct message { unsigned short length, kind; int words[]; };
struct header { long length; };
struct shape { int kind, colour; };
struct circle { struct shape shape; double radius; };
struct square { struct shape shape; int side; struct square *twin; };
struct value { int tag; union { long number; struct tree *tree; struct task *task; }; };
struct totals { long calls, bytes, worst; };
struct operations { long (*weigh)(const struct task *); struct totals *totals; };

struct totals totals;
static struct totals by_kind[4];
static struct link run_queue = { &run_queue, &run_queue };
static struct { struct task *current; int switches; } processor;

static inline void link_add(struct link *new, struct link *head)
{
	new->next = head;
	new->prev = head->prev;
	head->prev->next = new;
	head->prev = new;
}

APART struct task *spawn(int id, struct task *parent)
{
	struct task *task = NEW(struct task, 1);
	task->id = id;
	task->state = id & 3;
	task->priority = id + 2;
	task->runtime = 1000u * id;
	task->parent = parent;
	task->users.count = 1;
	for (int i = 0; i < id + 3; i++)
		task->name[i] = 'a' + i;
	for (int i = 0; i < id; i++)
		task->weights[i] = opaque(i);
	link_add(&task->queue, &run_queue);
	return task;
}

APART struct task *pick(struct link *head)
{
	struct task *best = NULL;
	for (struct task *task = container_of(head->next, struct task, queue); &task->queue != head;
	     task = container_of(task->queue.next, struct task, queue))
		if (!task->is_idle && (!best || task->runtime * task->priority > best->runtime))
			best = task;
	return best;
}

APART long weigh(const struct task *task) { return task->weights[task->state] + task->parent->parent->id; }

APART void schedule(const struct operations *operations)
{
	processor.current = pick(&run_queue);
	processor.switches++;
	processor.current->runtime += operations->weigh(processor.current);
	__atomic_fetch_add(&processor.current->users.count, 1, __ATOMIC_RELAXED);
	operations->totals->calls++;
}

APART void advance(struct particle *particles, int count, float step)
{
	for (int i = 0; i < count; i++) {
		particles[i].position.x += step * particles[i].velocity.x;
		particles[i].position.z += step * particles[i].velocity.z;
		particles[i].velocity.y -= step / particles[i].mass;
	}
}

APART struct vector centre(const struct particle *first, const struct particle *end)
{
	struct vector sum = { 0, 0, 0 };
	KNOWN(&sum, 1);
	for (; first != end; first++) {
		sum.x += first->position.x;
		sum.y += first->position.y * first->mass;
	}
	forget(&sum);
	return sum;
}

APART void sort(struct particle *particles, int count)
{
	for (int i = 1; i < count; i++)
		for (int j = i; j > 0 && particles[j - 1].mass > particles[j].mass; j--) {
			struct particle moved = particles[j];
			particles[j] = particles[j - 1];
			particles[j - 1] = moved;
		}
}

APART void insert(struct tree **place, long key)
{
	while (*place) {
		(*place)->height++;
		place = key < (*place)->key ? &(*place)->left : &(*place)->right;
	}
	*place = NEW(struct tree, 1);
	(*place)->key = key;
}

APART long sum(const struct tree *tree) { return tree ? sum(tree->left) + tree->key + tree->height + sum(tree->right) : 0; }

APART struct entry *look_up(struct table *table, const char *key)
{
	unsigned hash = 0;
	for (const char *letter = key; *letter; letter++)
		hash = hash * 31 + *letter;
	struct entry *entry = table->buckets[hash & (table->size - 1)];
	while (entry && (entry->hash != hash || entry->key[0] != key[0]))
		entry = entry->next;
	if (!entry) {
		entry = NEW(struct entry, 1);
		*entry = (struct entry){ table->buckets[hash & (table->size - 1)], hash, key, 0 };
		table->buckets[hash & (table->size - 1)] = entry;
		table->used++;
	}
	return entry;
}

APART void push(struct ring *ring, int kind, int length)
{
	struct slot *slot = &ring->slots[ring->head++ % 8];
	slot->stamp = totals.calls;
	slot->kind = kind;
	slot->length = length;
}

APART void drain(struct ring *ring, struct totals *local)
{
	for (; ring->tail != ring->head; ring->tail++) {
		int kind = ring->slots[ring->tail % 8].kind, length = ring->slots[ring->tail % 8].length;
		by_kind[kind].calls++;
		by_kind[kind].bytes += length;
		totals.bytes += length;
		if (length > local->worst)
			local->worst = length;
	}
}

/* The constant part of these addresses lies in the wrong array, or in one of two. */
APART long before(const struct sides *sides, long i) { return sides->right[i - 1]; }
APART long either(const struct sides *sides, int is_left, long i) { return (is_left ? sides->left : sides->right)[i]; }

APART int checksum(const struct message *message)
{
	int sum = message->kind;
	for (int i = 0; i < message->length; i++)
		sum ^= message->words[i];
	return sum;
}

/* What follows a header is no second header. */
APART double payload(const struct header *header)
{
	double sum = 0;
	for (long i = 0; i < header->length; i++)
		sum += ((const float *)(header + 1))[2 * i];
	return sum;
}

/* Both casts are made before it is known which is right. */
APART double area(const struct shape *shape)
{
	const struct circle *circle = (const struct circle *)shape;
	const struct square *square = (const struct square *)shape;
	if (shape->kind == 0)
		return circle->radius * shape->colour;
	return square->side * square->twin->side + shape->colour;
}

/* One register leads to different types in different cases. */
APART long evaluate(const struct value *value, struct totals *first, struct totals *second)
{
	long result = 0, *counted = &first->bytes;
	switch (value->tag) {
	case 0: return value->number;
	case 1: result = value->tree->key; break;
	case 2: result = value->task->id; break;
	case 3: counted = &second->worst; result = opaque(3);
		/* fall through */
	case 4: ++*counted; break;
	case 5: first->calls += opaque(5); break;
	case 6: second->calls ^= first->worst; break;
	}
	return result + value->tag;
}

void run(void)
{
	struct task *task = spawn(1, NULL);
	for (int id = 2; id < opaque(7); id++)
		task = spawn(id, task);
	struct operations *operations = NEW(struct operations, 1);
	*operations = (struct operations){ weigh, &totals };
	schedule(operations);

	int count = opaque(11);
	struct particle *particles = NEW(struct particle, count);
	for (int i = 0; i < count; i++)
		particles[i].mass = 1 + (i * 5 & 7);
	advance(particles, count, 0.5f);
	sort(particles, count);
	opaque(centre(particles, particles + count).x);

	struct tree **root = NEW(struct tree *, 1);
	for (int i = 0; i < count; i++)
		insert(root, (i * 5 + 3) & 7);
	opaque(sum(*root));

	struct table *table = NEW(struct table, 1);
	table->size = 2;
	table->buckets = NEW(struct entry *, 2);
	for (int i = 0; i < count; i++)
		look_up(table, &"abcd"[i & 3])->value += i;

	struct ring *ring = NEW(struct ring, 1);
	struct totals local = { 0, 0, 0 };
	KNOWN(&local, 1);
	for (int i = 0; i < count; i++) {
		push(ring, i & 3, i);
		drain(ring, &local);
		local.calls += local.worst;
	}

	struct sides *sides = NEW(struct sides, 1);
	opaque(before(sides, opaque(3)) + either(sides, opaque(0), opaque(2)) + either(sides, opaque(1), opaque(2)));
	struct message *message = take(sizeof *message + count * sizeof(int));
	KNOWN(message, 1);
	message->length = count;
	opaque(checksum(message));
	struct header *header = take(sizeof *header + 2 * count * sizeof(float));
	KNOWN(header, 1);
	KNOWN((float *)(header + 1), 2 * count);
	header->length = count;
	opaque(payload(header));

	struct square *square = NEW(struct square, 1);
	square->shape.kind = 1;
	square->twin = square;
	opaque(area(&NEW(struct circle, 1)->shape) + area(&square->shape));
	struct value *values = NEW(struct value, 7);
	values[1].tree = *root;
	values[2].task = task;
	for (int i = 0; i < opaque(7); i++) {
		values[i].tag = i;
		opaque(evaluate(&values[i], &totals, &local));
	}
	forget(&local);
}
