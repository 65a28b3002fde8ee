// A library of which a process loads two, each with a runtime of its own.
package main

// typedef int (*function)(int, void *);
// static inline int call(void *other, int n) { return ((function)other)(n, 0); }
import "C"

import (
	"runtime"
	"runtime/debug"
	"unsafe"
)

//go:noinline
func step(n int) int { return n + 1 }

//go:noinline
func worker(n int, other unsafe.Pointer, done chan int) {
	total := 0
	for i := 0; i < n; i++ {
		total = step(total)
		runtime.Gosched()
	}
	if other != nil {
		total += int(C.call(other, 1000))
	}
	done <- step(total)
}

// It has a goroutine make n steps, call the other library's work if there is one, and make one step more.
//
//export work
func work(n C.int, other unsafe.Pointer) C.int {
	debug.SetGCPercent(-1)
	done := make(chan int)
	go worker(int(n), other, done)
	runtime.GC()
	return C.int(<-done)
}

func main() {}
