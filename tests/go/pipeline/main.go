// A labelled producer and consumer, with a collection, and a lock that one of them must wait for.
package main

import (
	"context"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"
)

var ledger sync.Mutex

//go:noinline
func produce(n int) int {
	time.Sleep(time.Millisecond)
	return n
}

//go:noinline
func consume(n int) {
	ledger.Lock()
	defer ledger.Unlock()
}

func producer(items chan<- int) {
	pprof.Do(context.Background(), pprof.Labels("role", "producer"), func(context.Context) {
		for n := 0; n < 20; n++ {
			items <- produce(n)
		}
	})
	close(items)
}

func consumer(items <-chan int, done chan<- bool) {
	pprof.Do(context.Background(), pprof.Labels("role", "consumer"), func(context.Context) {
		for n := range items {
			consume(n)
		}
	})
	done <- true
}

func main() {
	items, done := make(chan int), make(chan bool)
	ledger.Lock()
	go producer(items)
	go consumer(items, done)
	time.Sleep(400 * time.Millisecond)
	ledger.Unlock()
	runtime.GC()
	<-done
}
