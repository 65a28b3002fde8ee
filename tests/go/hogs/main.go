// Two goroutines that take turns on one thread, each in a loop of its own.
package main

import (
	"runtime"
	"syscall"
	"time"
)

var sum int

func processorTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

//go:noinline
func add() {
	for i := 0; i < 200000; i++ {
		sum += i
	}
}

//go:noinline
func multiply() {
	for i := 0; i < 200000; i++ {
		sum *= i
	}
}

//go:noinline
func repeat(step func()) {
	for processorTime() < 300*time.Millisecond {
		step()
		runtime.Gosched()
	}
}

func adder(done chan bool) {
	repeat(add)
	done <- true
}

func multiplier(done chan bool) {
	repeat(multiply)
	done <- true
}

func main() {
	runtime.GOMAXPROCS(1)
	done := make(chan bool)
	go adder(done)
	go multiplier(done)
	<-done
	<-done
}
