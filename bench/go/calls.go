// Makes calls, and prints how many. Usage: calls leaf|fib|park COUNT
package main

import (
	"fmt"
	"os"
	"strconv"
	"sync"
)

//go:noinline
func leaf(x int) int { return x*3 + 1 }

// Returns the number of calls that it made.
//
//go:noinline
func fib(n int) int {
	if n < 2 {
		return 1
	}
	return fib(n-1) + fib(n-2) + 1
}

//go:noinline
func park(parked *sync.WaitGroup, gate chan int) {
	parked.Done()
	<-gate
}

// Prints the process's status while so many goroutines are inside a call.
func crowd(count int) {
	var parked sync.WaitGroup
	gate := make(chan int)
	parked.Add(count)
	for i := 0; i < count; i++ {
		go park(&parked, gate)
	}
	parked.Wait()
	status, _ := os.ReadFile("/proc/self/status")
	fmt.Printf("%d\n%s", count, status)
}

func main() {
	count, _ := strconv.Atoi(os.Args[2])
	made := 0
	switch os.Args[1] {
	case "leaf":
		for x := 0; made < count; made++ {
			x = leaf(x)
		}
	case "fib":
		for made < count {
			made += fib(25)
		}
	default:
		crowd(count)
		return
	}
	fmt.Println(made)
}
