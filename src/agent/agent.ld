/* One flat image that runs at any address: code and constants, then zeroed state on pages of its own. */
SECTIONS
{
	.image 0 : { KEEP(*(.header)) *(.text .text.*) *(.rodata .rodata.*) }
	.state ALIGN(4096) (NOLOAD) : { *(.bss.state) *(.bss .bss.*) *(COMMON) }
	agent_image_end = ALIGN(4096);
	.unwanted : { *(.data .data.*) *(.got .got.*) *(.rela.*) }
	/DISCARD/ : { *(.note.*) *(.comment) *(.eh_frame) }
}
ASSERT(SIZEOF(.unwanted) == 0, "the agent cannot hold initialised data or pointers: nothing relocates it")
