#include "control/session.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/eventfd.h>

void session_notice(struct session *session, const char *format, ...)
{
	char text[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	capture_notice(&session->drain, text);
}

void session_report_gap(struct session *session, const char *consequence, struct error *error)
{
	if (error && error->errno_value != ESRCH) {
		AUTO_FREE char *text = must_format("%s: %s", consequence, error->message);
		capture_gap(&session->drain, text);
	}
	error_destroy(error);
}

void session_report(struct session *session, const char *consequence, struct error *error)
{
	if (error && error->errno_value != ESRCH)
		session_notice(session, "%s: %s", consequence, error->message);
	error_destroy(error);
}

void session_report_omission(struct session *session, const char *which, bool are_several)
{
	bool is_sampled = capture_samples_everything(&session->drain);
	const char *sampled = are_several ? "were only sampled" : "was only sampled";
	AUTO_FREE char *text = must_format("to keep the budget, %s %s, for a while or for good", which,
					   is_sampled ? sampled : "ran untraced");
	if (is_sampled)
		capture_notice(&session->drain, text);
	else
		capture_gap(&session->drain, text);
}

void session_add_process(struct session *session, struct process *process)
{
	LOCK_SCOPE(&session->lock);
	VEC_PUSH(&session->processes, process);
	eventfd_write(session->wake_fd, 1);
}

char *session_describe_death(const char *who, int wait_status)
{
	return must_format("%s was killed by signal %d (%s)", who, WTERMSIG(wait_status),
			   strsignal(WTERMSIG(wait_status)));
}

void session_note_misses(struct session *session, const pattern_vec *patterns, const char *option, const char *noun)
{
	VEC_EACH(pattern, patterns) {
		AUTO_FREE char *text = pattern->matched ? NULL : pattern_describe_miss(pattern, option, noun);
		if (text)
			capture_notice(&session->drain, text);
	}
}
