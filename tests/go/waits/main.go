// One goroutine waits once on each of Go's kinds of lock, while the first sleeps.
package main

import (
	"sync"
	"time"
)

var (
	plain  sync.Mutex
	shared sync.RWMutex
	group  sync.WaitGroup
)

//go:noinline
func waiter(c chan int) {
	plain.Lock()
	shared.RLock()
	<-c
	group.Done()
}

func main() {
	c := make(chan int)
	group.Add(1)
	plain.Lock()
	shared.Lock()
	go waiter(c)
	for _, release := range []func(){plain.Unlock, shared.Unlock, func() { c <- 1 }} {
		time.Sleep(300 * time.Millisecond)
		release()
	}
	group.Wait()
}
