// Starts goroutines in every way that hides their function behind a wrapper, and has them wait for known things.
package main

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"
)

var group sync.WaitGroup

type server struct{ port int }
type handler interface{ handle(n int) }

//go:noinline
func step(n int) int { return n + 1 }

//go:noinline
func steps(n int) {
	for i := 0; i < n; i++ {
		step(i)
	}
}

func bare()                    { steps(1); group.Done() }
func direct(n int, _ string)   { steps(n); group.Done() }
func variable(n int)           { steps(n); group.Done() }
func (s *server) method(n int) { steps(n); group.Done() }
func (s *server) value(n int)  { steps(n); group.Done() }
func (s *server) handle(n int) { steps(n); group.Done() }
func inheritor(n int)          { steps(n); group.Done() }

var hidden = variable
var anyHandler handler = &server{}
var bound = (&server{}).value

// Enough labels to outgrow a map's first bucket.
func labelled() {
	steps(64)
	labels := []string{"role", "worker"}
	for i := 0; i < 11; i++ {
		labels = append(labels, fmt.Sprint("key", i), fmt.Sprint("value ", i))
	}
	pprof.Do(context.Background(), pprof.Labels(labels...), func(context.Context) {
		steps(128)
		go inheritor(256)
		time.Sleep(time.Millisecond)
		steps(512)
	})
	steps(1024)
	group.Done()
}

//go:noinline
func receive(c chan int) int { return <-c }

func receiver(c chan int) { receive(c); group.Done() }
func sender(c chan int)   { time.Sleep(30 * time.Millisecond); c <- 1; group.Done() }

// Waits until some goroutine is parked for this reason.
func awaitState(state string) {
	stacks := make([]byte, 1<<16)
	for !bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("["+state)) {
		runtime.Gosched()
	}
}

func main() {
	group.Add(10)
	c := make(chan int)
	go receiver(c)
	awaitState("chan receive")
	go bare()
	go direct(2, "two")
	go hidden(4)
	go (&server{}).method(8)
	go bound(16)
	go anyHandler.handle(32)
	go labelled()
	go sender(c)
	group.Wait()
	// A goroutine that is done has not ended yet.
	for runtime.NumGoroutine() > 1 {
		runtime.Gosched()
	}
}
