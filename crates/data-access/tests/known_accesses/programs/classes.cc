// Classes, references, lambdas and the standard containers.
#include <algorithm>
#include <array>
#include <list>
#include <map>
#include <memory>
#include <vector>
#include "known.h"

template <class T> struct Known {
	using value_type = T;
	Known() = default;
	template <class U> Known(const Known<U> &) {}
	T *allocate(size_t count)
	{
		T *start = static_cast<T *>(take(count * sizeof(T)));
		KNOWN(start, count);
		return start;
	}
	void deallocate(T *, size_t) {}
	void operator()(T *) const {}
	bool operator==(const Known &) const { return true; }
	bool operator!=(const Known &) const { return false; }
};

template <class T, class... Arguments> T *make(Arguments... arguments)
{
	return new (Known<T>().allocate(1)) T(arguments...);
}

namespace shop {
struct Price { long cents; int currency; };
struct Order { int id; short quantity; Price price; bool is_paid; };

class Account {
public:
	explicit Account(int number) : number(number) {}
	virtual long fee(const Order &order) const { return order.price.cents / 8 + number; }
	void charge(const Order &order) { balance -= order.quantity * order.price.cents + fee(order); orders++; }
	long balance = 0;
protected:
	int number;
	char orders = 0;
};

struct Audited { long checks = 0; APART void audit(long amount) { checks += amount; } };

// Its first member lies in the padding at the end of Account.
class Business : public Account, public Audited {
public:
	Business(int number, Account *bank) : Account(number), bank(bank) {}
	long fee(const Order &order) const override { return discount * order.quantity + bank->balance + checks; }
	short discount = 3;
	Account *bank;
};

struct Settings { int limit; std::array<long, 4> rates; };

class Shop {
public:
	APART void take_order(int id, long cents)
	{
		orders.push_back(Order{id, short(id & 3), {cents, id & 1}, false});
		stock[id & 3].cents += cents * settings->rates[id & 3];
		if (id < settings->limit)
			waiting.push_back(orders.back());
	}
	APART long revenue() const
	{
		long sum = 0;
		for (const Order &order : orders)
			sum += order.is_paid ? order.price.cents * order.quantity : order.id;
		for (auto &[id, price] : stock)
			sum += id * price.cents;
		for (const Order &order : waiting)
			sum -= order.price.currency;
		return sum;
	}
	APART void settle(Account &account)
	{
		for (size_t i = 0; i < orders.size(); i++) {
			account.charge(orders[i]);
			orders[i].is_paid = i & 1;
		}
	}
	APART long count_dear(Price &floor)
	{
		std::sort(orders.begin(), orders.end(), [](const Order &a, const Order &b) { return a.price.cents < b.price.cents; });
		return std::count_if(orders.begin(), orders.end(), [&](const Order &order) {
			return order.price.cents > floor.cents + settings->limit;
		});
	}
	std::unique_ptr<Settings, Known<Settings>> settings{make<Settings>()};
private:
	std::vector<Order, Known<Order>> orders;
	std::map<int, Price, std::less<int>, Known<std::pair<const int, Price>>> stock;
	std::list<Order, Known<Order>> waiting;
};

Settings defaults{4, {1, 2, 3, 4}};
}

extern "C" void run()
{
	using namespace shop;
	Shop *shop = make<Shop>();
	*shop->settings = defaults;
	for (int id = 0; id < opaque(7); id++)
		shop->take_order(id, id * 5 & 7);
	Account *account = make<Account>(1);
	Business *business = make<Business>(2, account);
	shop->settle(*account);
	shop->settle(*business);
	business->audit(shop->revenue());
	Price floor{opaque(1), 0};
	KNOWN(&floor, 1);
	floor.cents += shop->count_dear(floor);
	defaults.rates[opaque(2)] = floor.cents + business->balance;
	forget(&floor);
}
