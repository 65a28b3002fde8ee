// Calls that a reader can end only by estimate, and that are followed by long sleeps.
#include <unistd.h>

#define FN __attribute__((noinline, noipa))

volatile int state;

// It returns from its caller too.
__attribute__((naked, noipa)) void slip_twice(void)
{
	__asm__("add $8, %rsp; ret");
}

__attribute__((naked, noipa)) void slip_away(void)
{
	__asm__("call slip_twice; nop; nop; nop; nop; nop; ret");
}

// If those are not traced, only the next call shows that this one has ended.
FN void leave_by_jump(void)
{
	state++;
	slip_away();
}

FN void mark(void)
{
	state++;
}

// The call that has `depth` set lasts while the others use up any budget, and then sleeps.
FN void recur(int depth)
{
	if (depth) {
		usleep(5000);
		for (int i = 0; i < 20000000; i++)
			recur(0);
		mark();
		usleep(5000);
		mark();
	}
	state++;
}

FN void jump_and_sleep(void)
{
	leave_by_jump();
	for (int i = 0; i < 3; i++)
		usleep(1000);
	state++;
}

int main(int argc, char **argv)
{
	if (argc > 1)
		recur(1);
	else
		jump_and_sleep();
	mark();
	return 0;
}
