// A plugin brings its own copy of the runtime's functions, by which it grows stacks and starts goroutines.
package main

import (
	"fmt"
	"runtime"
)

//go:noinline
func deep(n int) int {
	if n == 1 {
		runtime.GC()
		return 0
	}
	return deep(n-1) + 1
}

func worker(out chan int) { out <- deep(1000) }

func Run() {
	out := make(chan int)
	for i := 0; i < 3; i++ {
		go worker(out)
		fmt.Println(<-out + deep(2))
	}
}

func main() {}
