//go:build go1.23

// An iterator that is pulled runs as a coroutine, which the scheduler never sees.
package main

import (
	"fmt"
	"iter"
)

//go:noinline
func produce(i int) int { return i * i }

//go:noinline
func consume(v int) int { return v + 1 }

//go:noinline
func squares(yield func(int) bool) {
	for i := 0; i < 100 && yield(produce(i)); i++ {
	}
}

func main() {
	next, stop := iter.Pull(squares)
	defer stop()
	sum := 0
	for v, ok := next(); ok; v, ok = next() {
		sum += consume(v)
	}
	fmt.Println(sum)
}
