#include "code/mini_debug.h"

#include <lzma.h>

#include "base/bytes.h"
#include "code/binary.h"

enum {
	// Symbols shrink about tenfold. The section is untrusted, and could grow without end.
	BEST_RATIO = 256,
	STEP_SIZE = 64 << 10,
	MOST_DECODER_MEMORY = 128 << 20, // xz -9 needs 65 MiB
};

static struct cursor find_section(Elf *elf)
{
	uint64_t address;
	return elf_section_named(elf, ".gnu_debugdata", &address);
}

char *mini_debug_inflate(Elf *elf, size_t *size)
{
	struct cursor packed = find_section(elf);
	AUTO(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
	if (!cursor_left(&packed) || lzma_stream_decoder(&stream, MOST_DECODER_MEMORY, 0) != LZMA_OK)
		return NULL;
	stream.next_in = packed.at;
	stream.avail_in = cursor_left(&packed);
	byte_vec bytes = {0};
	lzma_ret status = LZMA_OK;
	while (status == LZMA_OK && bytes.count / BEST_RATIO <= cursor_left(&packed)) {
		VEC_RESERVE(&bytes, bytes.count + STEP_SIZE);
		stream.next_out = bytes.items + bytes.count;
		stream.avail_out = bytes.capacity - bytes.count;
		status = lzma_code(&stream, LZMA_FINISH);
		bytes.count = stream.total_out;
	}
	if (status != LZMA_STREAM_END)
		VEC_FREE(&bytes);
	*size = bytes.count;
	return (char *)bytes.items;
}

bool mini_debug_is_foreign(Elf *elf)
{
	struct cursor packed = find_section(elf);
	if (packed.failed)
		return false;
	lzma_stream_flags flags;
	return cursor_left(&packed) < LZMA_STREAM_HEADER_SIZE ||
	       lzma_stream_header_decode(&flags, packed.at) != LZMA_OK ||
	       lzma_stream_footer_decode(&flags, packed.end - LZMA_STREAM_HEADER_SIZE) != LZMA_OK;
}
