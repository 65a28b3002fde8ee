// stalls CAUSE LINK...: as stalls.c, with the standard library's ways to wait.
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <deque>
#include <future>
#include <shared_mutex>
#include <string>
#include <thread>

#define KEPT __attribute__((noipa))

using namespace std::chrono_literals;

namespace shop
{
constexpr int REQUESTS = 2000, SLOW_REQUEST = 1234;
constexpr auto STALL = 150ms;

struct Link {
	std::string kind;
	std::mutex turn_mutex, mutex;
	std::shared_mutex shared_mutex;
	std::condition_variable changed;
	bool is_asked = false;

	void await_turn(bool asked)
	{
		std::unique_lock lock(turn_mutex);
		changed.wait(lock, [&] { return is_asked == asked; });
	}

	void give_turn(bool asked)
	{
		{
			std::lock_guard lock(turn_mutex);
			is_asked = asked;
		}
		changed.notify_all();
	}
};

static std::deque<Link> &links = *new std::deque<Link>;
static bool sleeps;
static std::atomic<int> request;

KEPT static void planted()
{
	auto end = std::chrono::steady_clock::now() + STALL;
	if (sleeps)
		std::this_thread::sleep_until(end);
	while (std::chrono::steady_clock::now() < end)
		for (int i = 0; i < 20000; i++)
			asm volatile("");
}

KEPT static void go_on(size_t stage)
{
	if (stage == links.size()) {
		if (request == SLOW_REQUEST)
			planted();
		return;
	}
	Link &link = links[stage];
	if (link.kind == "future")
		return std::async(std::launch::async, go_on, stage + 1).get();
	if (link.kind == "join")
		return std::thread(go_on, stage + 1).join();
	link.give_turn(true);
	link.await_turn(false);
	std::lock_guard exclusive(link.mutex);
	std::lock_guard writing(link.shared_mutex);
}

KEPT static void serve(size_t stage)
{
	Link &link = links[stage];
	link.await_turn(true);
	if (link.kind == "condition") {
		go_on(stage + 1);
		link.give_turn(false);
	} else if (link.kind == "mutex") {
		std::lock_guard lock(link.mutex);
		link.give_turn(false);
		go_on(stage + 1);
	} else {
		std::shared_lock lock(link.shared_mutex);
		link.give_turn(false);
		go_on(stage + 1);
	}
}

KEPT static void decoy()
{
	static std::mutex &mutex = *new std::mutex;
	for (;;) {
		std::lock_guard lock(mutex);
		std::this_thread::sleep_for(2 * STALL);
	}
}

KEPT static void handle_request()
{
	go_on(0);
}
} // namespace shop

int main(int argc, char **argv)
{
	using namespace shop;
	sleeps = std::string(argv[1]) == "sleeping";
	for (int i = 2; i < argc; i++)
		links.emplace_back().kind = argv[i];
	for (size_t i = 0; i < links.size(); i++)
		if (links[i].kind != "future" && links[i].kind != "join")
			std::thread([i] {
				for (;;)
					serve(i);
			}).detach();
	std::thread(decoy).detach();
	std::thread(decoy).detach();
	for (request = 0; request < REQUESTS; request++)
		handle_request();
	puts("done");
}
