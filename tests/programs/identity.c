// Prints what a program can see of how it was started.
#include <dirent.h>
#include <sys/resource.h>

#include "common.h"

extern char **environ;

int main(void)
{
	printf("euid %d\n", geteuid());
	for (char **variable = environ; *variable; variable++)
		puts(*variable);
	DIR *descriptors = opendir("/proc/self/fd");
	for (struct dirent *entry; descriptors && (entry = readdir(descriptors));)
		puts(entry->d_name);
	char line[256];
	FILE *status = fopen("/proc/self/status", "r");
	while (fgets(line, sizeof(line), status))
		if (!strncmp(line, "SigBlk", 6) || !strncmp(line, "SigIgn", 6) || !strncmp(line, "TracerPid", 9) ||
		    !strncmp(line, "Threads", 7))
			fputs(line, stdout);
	struct rlimit files;
	getrlimit(RLIMIT_NOFILE, &files);
	printf("files %ld\n", (long)files.rlim_cur);
	return 0;
}
