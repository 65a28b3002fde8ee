// Forks through a tail call to untraced code. Both sides then sleep in untraced code.
#include "common.h"

FN pid_t spawn(void)
{
	return fork();
}

int main(void)
{
	pid_t child = spawn();
	usleep(400000);
	return child && wait(NULL) != child;
}
