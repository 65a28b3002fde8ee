// Makes its argument its own name, and passes it to a function. A test renames these symbols.
#include <sys/prctl.h>

#include "common.h"

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

FN void formula(void)
{
	usleep(30000);
}

FN const char *carry(const char *text)
{
	pthread_mutex_lock(&lock);
	formula();
	pthread_mutex_unlock(&lock);
	return text;
}

int main(int argc, char **argv)
{
	prctl(PR_SET_NAME, argv[argc - 1]);
	return !carry(argv[argc - 1]);
}
