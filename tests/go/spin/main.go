// Tight loops that only a signal can preempt, under the profiler and frequent collections. It writes the profile to
// the file that is its argument, and prints how many calls it made.
package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"sync/atomic"
	"syscall"
	"time"
)

var stop int32

// A collection scans this before the stacks, which gives the loops time to be running again by then.
var ballast [4 << 20]*int32

// Neither has a frame, so neither checks for a request to yield.
//
//go:noinline
func leaf(x int) int { return x + 1 }

//go:noinline
func idle() {
	for atomic.LoadInt32(&stop) == 0 {
	}
}

//go:noinline
func spin(calls chan int) {
	n := 0
	for atomic.LoadInt32(&stop) == 0 {
		n = leaf(n)
	}
	calls <- n
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// Waits until the loops have run for so long, however busy the machine is.
func useProcessor(span time.Duration) {
	for end := processorTime() + span; processorTime() < end; {
		time.Sleep(time.Millisecond)
	}
}

func main() {
	runtime.GOMAXPROCS(4)
	ballast[len(os.Args)] = &stop
	profile, _ := os.Create(os.Args[1])
	pprof.StartCPUProfile(profile)
	calls := make(chan int)
	go spin(calls)
	go func() { idle(); calls <- 0 }()
	for i := 0; i < 15; i++ {
		useProcessor(4 * time.Millisecond)
		runtime.GC()
	}
	atomic.StoreInt32(&stop, 1)
	fmt.Println(<-calls + <-calls)
	pprof.StopCPUProfile()
}
