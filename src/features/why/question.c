#include "features/why/question.h"

#include <errno.h>

void question_set_id(struct question *question, const struct command *command, const char *text)
{
	char *end;
	errno = 0;
	question->id = strtoll(text, &end, 10);
	question->has_id = true;
	if (errno || end == text || *end)
		command_misuse(command, "'%s' is not a call's id; " WHERE_IDS_ARE, text);
}
