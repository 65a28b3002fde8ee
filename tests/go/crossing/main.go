// Go calls C, which calls Go, and so on down. At the bottom it parks, grows its stack, and sometimes panics back to
// the top. Threads that C starts call back too.
package main

// long c_down(long depth, long fail);
// long c_threads(void);
import "C"
import (
	"fmt"
	"runtime"
	"time"
)

//go:noinline
func grow(n int) int {
	if n == 0 {
		runtime.GC()
		time.Sleep(time.Millisecond)
		return 0
	}
	return grow(n-1) + 1
}

//export goDown
//go:noinline
func goDown(depth, fail C.long) C.long {
	if depth > 0 {
		return C.c_down(depth-1, fail) + 1
	}
	if grow(2000); fail != 0 {
		panic("from the bottom")
	}
	return 0
}

//go:noinline
func after(n int) int { return n + 1 }

//go:noinline
func attempt(fail int) (result int) {
	defer func() {
		if recover() != nil {
			result = after(-1)
		}
	}()
	return after(int(C.c_down(2, C.long(fail))))
}

func main() {
	for i := 0; i < 6; i++ {
		fmt.Println(after(attempt(i % 2)))
	}
	fmt.Println(C.c_threads())
}
