#include "features/locks/format.h"

#include "trace/writer.h"

uint32_t trace_write_lock(struct trace_writer *writer, uint32_t process, uint64_t address, enum lock_kind kind,
			  uint32_t stack)
{
	return trace_write_record(writer, RECORD_LOCK, RECORD_NUMBERS(process, address, kind, stack), NO_FIELDS);
}

void trace_write_lock_name(struct trace_writer *writer, uint32_t lock, const char *name)
{
	trace_write_record(writer, RECORD_LOCK_NAME, RECORD_NUMBERS(lock), RECORD_STRINGS(name));
}
