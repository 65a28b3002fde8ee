// Where gate.S finds things in the frame that the kernel makes for a signal. signal_frame.c checks these.
#pragma once

#define FRAME_STACK_BASE 24
#define FRAME_STACK_SIZE 40
#define FRAME_SP 168
#define FRAME_PC 176
