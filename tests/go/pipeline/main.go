// A labelled producer and consumer, with a collection, and a lock that one of them must wait for.
package main

import (
	"context"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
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

// A mutex counts its waiters above the three lowest bits of its first word.
func isWaitedFor(mutex *sync.Mutex) bool {
	return atomic.LoadInt32((*int32)(unsafe.Pointer(mutex)))>>3 != 0
}

func producer(items chan<- int) {
	pprof.Do(context.Background(), pprof.Labels("role", "producer"), func(context.Context) {
		for n := 0; n < 20; n++ {
			items <- produce(n)
		}
	})
	close(items)
}

func consumer(items <-chan int, first, done chan<- bool) {
	pprof.Do(context.Background(), pprof.Labels("role", "consumer"), func(context.Context) {
		for n := range items {
			if n == 0 {
				close(first)
			}
			consume(n)
		}
	})
	done <- true
}

func main() {
	items, first, done := make(chan int), make(chan bool), make(chan bool)
	ledger.Lock()
	go producer(items)
	go consumer(items, first, done)
	<-first
	for !isWaitedFor(&ledger) {
		runtime.Gosched()
	}
	time.Sleep(400 * time.Millisecond)
	ledger.Unlock()
	runtime.GC()
	<-done
}
