// Arguments and function names that are equal under some of SQL's affinities and collations, and not under others.
#include <sys/sdt.h>

#include "common.h"

static const char *const TEXTS[] = {"7", "07", "7.0", " 7", "7 ", "1e3", "tea", "Tea", "tea ", "", NULL, "0.3", "word"};
static const double REALS[] = {7, 7.5, 1000, 0.1 + 0.2, -0.0, 0x1p53};
static const long INTEGERS[] = {7, 0, 1000, -7, (1L << 53) + 1};

#define PICK(list, i) list[(i) % (sizeof(list) / sizeof(*list))]

FN long word(const char *text, double real, long integer, int unused3, int unused4, int unused5, const char *seventh)
{
	DTRACE_PROBE2(words, said, text, integer);
	return integer;
}

FN const char *Word(long integer, const char *text)
{
	return text;
}

// The test renames it 1e3.
FN double thousand(double real)
{
	return real;
}

static void *speak(void *offset)
{
	for (long i = (long)offset; i < (long)offset + 13; i++) {
		word(PICK(TEXTS, i), PICK(REALS, i), PICK(INTEGERS, i), 0, 0, 0, PICK(TEXTS, i + 1));
		Word(PICK(INTEGERS, i), PICK(TEXTS, i));
		thousand(PICK(REALS, i));
		if (i % 4 == 0)
			usleep(1);
	}
	return NULL;
}

int main(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, speak, (void *)3);
	speak(NULL);
	return pthread_join(thread, NULL);
}
