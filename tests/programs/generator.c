// Makes two functions at run time, one of which calls the other, and runs them. It does that for each argument,
// which is the text of its perf map, with @1 and @2 for their addresses.
#include <sys/mman.h>

#include "common.h"

FN void pause_briefly(void)
{
	usleep(30000);
}

int main(int argc, char **argv)
{
	static const unsigned char outer[] = {
		0x55, 0x48, 0x89, 0xe5, 0x56, 0x56, // push %rbp; mov %rsp, %rbp; push %rsi twice
		0xe8, 0x35, 0,    0,    0,          // call inner
		0xff, 0x14, 0x24, 0xc9, 0xc3,       // call *(%rsp); leave; ret
	};
	static const unsigned char inner[] = {
		0x55, 0x48, 0x89, 0xe5,             // push %rbp; mov %rsp, %rbp
		0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, // 1: dec %rdi; jnz 1b; pop %rbp
		0xc3,
	};
	char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(code, outer, sizeof(outer));
	memcpy(code + 0x40, inner, sizeof(inner));
	char path[64];
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	for (int i = 1; i < argc; i++) {
		FILE *map = fopen(path, "w");
		for (const char *at = argv[i]; *at; at++)
			if (*at == '@')
				fprintf(map, "%lx", (long)code + 0x40 * (*++at - '1'));
			else
				fputc(*at, map);
		fclose(map);
		((void (*)(long, void (*)(void)))code)(300000000, pause_briefly);
	}
	puts(path);
	return 0;
}
