// What the agent has read through a probe's captured words. Traces hold these bytes as they are.
#pragma once

// Each read is a byte, `word << 2 | state`, then a size in two, and that many bytes.
#define READ_HEADER_SIZE 3

enum read_state {
	READ_WHOLE = 0,
	READ_CUT = 1,
	READ_FAILED = 2,
	READ_MISSING = 3, // the word itself could not be loaded
};
