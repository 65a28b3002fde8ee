// Takes a backtrace after every instruction of a realigned function and of a jump, and checks that each is whole.
// Prints how many there were.
#include <alloca.h>
#include <weft-unwind.h>

#include "../programs/common.h"

static weft_jmp_buf target;
static void *outermost;
static long steps;

static void *find_outermost()
{
	void *addresses[64];
	return addresses[weft_backtrace(addresses, 64) - 1];
}

FN void use(char *a, char *b)
{
	KEEP(a);
	KEEP(b);
}

template <bool jumps> FN long realigned(size_t size)
{
	alignas(32) char aligned[32];
	use(aligned, (char *)alloca(size));
	if (jumps)
		weft_longjmp(target, 1);
	return size;
}

// It has a frame pointer, which a wrong step would lose.
FN void jump(size_t size)
{
	use((char *)alloca(size), NULL);
	if (!weft_setjmp(target))
		realigned<true>(size);
}

// Its frame pointer's register holds no address.
extern "C" void call_realigned(long (*)(size_t));
__asm__(".text\ncall_realigned: .cfi_startproc\npush %rbp\n.cfi_adjust_cfa_offset 8\n.cfi_offset %rbp, -16\n"
	"mov $64, %ebp\nmov %rdi, %rax\nmov $40, %edi\ncall *%rax\n"
	"pop %rbp\n.cfi_adjust_cfa_offset -8\n.cfi_restore %rbp\nret\n.cfi_endproc\n");

extern "C" void flip_stepping();
__asm__(".text\nflip_stepping: .cfi_startproc\npushf\n.cfi_adjust_cfa_offset 8\nxorl $0x100, (%rsp)\n"
	"popf\n.cfi_adjust_cfa_offset -8\nret\n.cfi_endproc\n");

int main()
{
	outermost = find_outermost();
	signal(SIGTRAP, [](int) {
		check(find_outermost() == outermost, "a backtrace");
		steps++;
	});
	flip_stepping();
	call_realigned(realigned<false>);
	jump(40);
	flip_stepping();
	printf("%ld\n", steps);
}
