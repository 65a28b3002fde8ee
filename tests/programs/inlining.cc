// "broad SECONDS" runs much of the C++ library's inlined code. Otherwise it has one hot line, in an inlined function.
#include <algorithm>
#include <map>
#include <unordered_map>
#include <vector>

#include "common.h"

#define INLINE static inline __attribute__((always_inline))

INLINE uint64_t stir(uint64_t x)
{
	for (int i = 0; i < 20; i++) {
		KEEP(x);
		x = x * 6364136223846793005ULL / (x >> 40 | 3) + x * x; // hot
	}
	return x;
}

FN uint64_t leaf(uint64_t x)
{
	KEEP(x);
	return x + 1;
}

INLINE uint64_t by_way_of(uint64_t x)
{
	return leaf(x) * 3;
}

INLINE void doze()
{
	usleep(20000);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

INLINE void take_turn()
{
	pthread_mutex_lock(&mutex);
	usleep(20000);
	pthread_mutex_unlock(&mutex);
}

FN void *rival(void *)
{
	take_turn();
	return NULL;
}

FN uint64_t work(std::vector<uint64_t> &numbers)
{
	uint64_t sum = 0;
	for (auto &number : numbers) {
		number = stir(number);
		sum += number;
	}
	return by_way_of(sum);
}

template <class Key> FN size_t churn(unsigned seed)
{
	std::map<Key, std::vector<int>> ordered;
	std::unordered_map<Key, int> hashed;
	std::vector<Key> keys;
	for (int i = 0; i < 100; i++)
		keys.push_back(Key((seed = seed * 1103515245 + 12345) >> 24));
	for (auto key : keys)
		ordered[key].push_back(hashed[key]++);
	std::sort(keys.begin(), keys.end());
	return ordered.size();
}

template <class... Keys> size_t broad(unsigned seed)
{
	return (churn<Keys>(seed) + ...);
}

int main(int argc, char **argv)
{
	uint64_t sum = 0;
	if (argc > 2) {
		while (clock() < atof(argv[2]) * CLOCKS_PER_SEC)
			for (int i = 0; i < 20; i++)
				sum += broad<char, short, int, long, unsigned, uint8_t, uint16_t, float>((unsigned)sum);
		return !sum;
	}
	std::vector<uint64_t> numbers(1000, 7);
	for (int i = argc > 1 ? atoi(argv[1]) : 1000; i > 0; i--)
		sum += work(numbers);
	doze();
	pthread_t threads[2];
	for (auto &thread : threads)
		pthread_create(&thread, NULL, rival, NULL);
	for (auto &thread : threads)
		pthread_join(thread, NULL);
	printf("%lu\n", sum);
}
